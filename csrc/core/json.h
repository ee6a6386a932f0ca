// JSON from files that nobody has vouched for.
#pragma once

#include <nlohmann/json.hpp>

#include "core/error.h"

namespace alnico {

using Json = nlohmann::json;

// Checks a text's syntax and depth as it streams by, so that no tree is built for a hostile one.
class JsonOutline : public nlohmann::json_sax<Json> {
 public:
  // `what` names the text in errors.
  JsonOutline(std::string_view what, int deepest) : what_(what), deepest_(deepest) {}

  Json parse(const std::string& text) {
    Json::sax_parse(text, this);
    return Json::parse(text);
  }

  bool start_object(size_t) override { return enter(deepest_); }
  bool start_array(size_t) override { return enter(deepest_); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool key(std::string&) override { return true; }

  bool null() override { return scalar(); }
  bool boolean(bool) override { return scalar(); }
  bool number_integer(int64_t) override { return scalar(); }
  bool number_unsigned(uint64_t) override { return scalar(); }
  bool number_float(double, const std::string&) override { return scalar(); }
  bool string(std::string&) override { return scalar(); }
  bool binary(binary_t&) override { return scalar(); }

  bool parse_error(size_t position, const std::string&, const Json::exception&) override {
    fail(ErrorKind::value, what_, " is not valid JSON at byte ", position);
  }

 protected:
  virtual bool scalar() { return true; }
  bool enter(int deepest) {
    if (++depth_ > deepest) fail(ErrorKind::value, what_, " is nested too deeply");
    return true;
  }

  int depth_ = 0;

 private:
  bool leave() {
    --depth_;
    return true;
  }

  std::string_view what_;
  int deepest_;
};

}  // namespace alnico
