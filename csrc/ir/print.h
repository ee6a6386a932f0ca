// Graphs as text, for people who work on the compiler.
#pragma once

#include "ir/graph.h"

namespace alnico {

std::string to_string(const Attr& value);

// One line for each node that the outputs need. Attributes that have their defaults are left out.
std::string to_string(const Graph& graph);

// Prints the graph on standard error, if the environment sets ALNICO_DUMP_GRAPHS.
void dump_graph(std::string_view title, const Graph& graph);

}  // namespace alnico
