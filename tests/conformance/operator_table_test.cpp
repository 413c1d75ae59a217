#include "poprt/compiler/onnx/operator_table.hpp"

#include "tests/support/basics.hpp"

namespace poprt::test {

TEST(OperatorTable, IsInTheManual) {
  const std::string table = compiler::onnx::operatorTable();
  EXPECT_TRUE(readFile("docs/operators.md").find(table) != std::string::npos) << "docs/operators.md must have:\n"
                                                                              << table;
}

}  // namespace poprt::test
