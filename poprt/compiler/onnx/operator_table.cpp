#include "poprt/compiler/onnx/operator_table.hpp"

#include <map>
#include <set>

#include <onnx/defs/schema.h>

#include "poprt/compiler/onnx/node_importer.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"
#include "runtime/base/text.hpp"

namespace poprt::compiler::onnx {

std::string operatorTable() {
  std::map<std::string, std::set<std::string>> lowered;  // By domain.
  for (const std::string_view name : loweredOperators()) {
    const std::size_t end = name.find("::");
    const bool standard = end == std::string_view::npos;
    lowered[standard ? "" : std::string(name.substr(0, end))].emplace(name.substr(standard ? 0 : end + 2));
  }
  std::set<std::string> expanded;
  std::set<std::string> refused;
  const Opsets newest = {{"", ::onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second}};
  for (const ::onnx::OpSchema& schema : ::onnx::OpSchemaRegistry::get_all_schemas()) {
    if (!schema.domain().empty() || findLowering(schema.Name())) continue;
    ::onnx::NodeProto node;
    node.set_op_type(schema.Name());
    (isSupported(node, newest) ? expanded : refused).insert(schema.Name());
  }

  std::string table = "| Imported | Count | Operators |\n| --- | --- | --- |\n";
  const auto addRow = [&](const std::string& how, const std::set<std::string>& names) {
    table += formatted("| {} | {} | `{}` |\n", how, names.size(), join(names, "`, `"));
  };
  for (const auto& [domain, names] : lowered)
    addRow(domain.empty() ? "Lowered" : formatted("Lowered, from `{}`", domain), names);
  addRow("By ONNX's own function body", expanded);
  addRow("Refused", refused);
  return table;
}

}  // namespace poprt::compiler::onnx
