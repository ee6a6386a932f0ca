#include "backends/cuda/lower/cudnn_attention.h"

#include <bit>
#include <limits>

#include "backends/cuda/cudnn_graph.h"

namespace alnico::cuda {

Rivals cudnn_attention(const Layout& q, const Layout& k, const Layout& v, const Layout& out,
                       float scale, bool is_causal) {
  // cuDNN recognises attention only in this spelling, with a log-sum-exp that nothing reads.
  const auto make = [=](Stream& stream, std::span<void* const>) {
    CudnnGraph graph;
    auto scores =
        graph.intermediate(DType::float32, {q.shape[0], q.shape[1], q.shape[2], k.shape[2]});
    graph.matmul(graph.operand(0, q), graph.operand(1, k.permuted({0, 1, 3, 2})), scores);
    scores = graph.pointwise(CUDNN_POINTWISE_MUL, {scores, graph.scalar(scale)});
    if (is_causal) {
      const auto is_seen =
          graph.pointwise(CUDNN_POINTWISE_CMP_GE,
                          {graph.positions(scores, 2), graph.positions(scores, 3)}, DType::bool_);
      const auto hidden = graph.scalar(-std::numeric_limits<float>::infinity());
      scores = graph.pointwise(CUDNN_POINTWISE_BINARY_SELECT, {scores, hidden, is_seen});
    }
    const auto peaks = graph.reduce_rows(CUDNN_REDUCE_TENSOR_MAX, scores);
    const auto terms = graph.pointwise(CUDNN_POINTWISE_EXP,
                                       {graph.pointwise(CUDNN_POINTWISE_SUB, {scores, peaks})});
    const auto totals = graph.reduce_rows(CUDNN_REDUCE_TENSOR_ADD, terms);
    graph.pointwise(CUDNN_POINTWISE_ADD, {peaks, graph.pointwise(CUDNN_POINTWISE_LOG, {totals})});
    const auto weights = graph.pointwise(CUDNN_POINTWISE_DIV, {terms, totals}, q.dtype);
    graph.matmul(weights, graph.operand(2, v), graph.operand(3, out));
    return graph.kernels(stream, 1, true);
  };
  std::string problem = cat("attention ", q.dtype, is_causal, std::bit_cast<uint32_t>(scale));
  for (const Layout* x : {&q, &k, &v, &out}) problem += cat(x->shape, x->strides);
  return {problem, make};
}

}  // namespace alnico::cuda
