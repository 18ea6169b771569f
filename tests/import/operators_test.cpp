// The operator table as a whole, and the exact arithmetic under it.
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <random>

#include "import/layer.h"

namespace tare::lower {
namespace {

std::string operator_table() {
  std::string table = "| Family | Operators |\n|---|---|\n";
  std::string limits = "| Operator | Limits |\n|---|---|\n";
  for (const Family& family : families()) {
    std::string names;
    for (const Operator& op : family.operators) {
      names += fmt::format("{}{}", names.empty() ? "" : ", ", op.type);
      if (!op.note.empty()) limits += fmt::format("| {} | {} |\n", op.type, op.note);
    }
    table += fmt::format("| {} | {} |\n", family.title, names);
  }
  return table + "\n" + limits;
}

TEST(Operators, TheManualListsThem) {
  const std::string path = TARE_DOCS "/operators.md";
  const std::string page = read_file(path, 1 << 20);
  const size_t begin = page.find("-->\n") + 4;
  const std::string fresh =
      page.substr(0, begin) + operator_table() + page.substr(page.find("<!--", begin));
  if (std::getenv("TARE_UPDATE_DOCS") != nullptr) return write_file(path, fresh);
  EXPECT_EQ(page, fresh) << "run this test with TARE_UPDATE_DOCS=1";
}

class Nonsense {
 public:
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  Expr tensor(Composer& composer) {
    Dims dims(below(2) == 0 ? below(2) : below(5));
    for (int64_t& extent : dims) extent = below(8) == 0 ? 0 : 1 + below(3);
    if (below(2) == 0) return composer.input("x", DataType::kFloat32, to_shape(dims));
    const Array array(DataType::kInt64, dims);
    for (int64_t& value : array.as<int64_t>()) value = below(7) - 2;
    return composer.constant(array.converted(static_cast<DataType>(below(7))));
  }

  Layer layer(Composer& composer, const Operator& op) {
    Layer layer = {composer, std::string(op.type), static_cast<int>(7 + below(17))};
    const int64_t most = std::min(op.inputs, 9);
    for (int64_t i = below(2) == 0 ? most : below(most + 1); i > 0; --i) {
      layer.inputs.push_back(below(12) == 0 ? Expr() : tensor(composer));
    }
    layer.wanted.assign(below(4) == 0 ? below(4) : 1, true);
    for (size_t begin = 0, end = 0; begin < op.attributes.size(); begin = end + 1) {
      end = std::min(op.attributes.find(' ', begin), op.attributes.size());
      if (below(3) != 0) continue;
      Dims values(below(2) == 0 ? 1 : below(4));
      for (int64_t& value : values) value = below(6) - 2;
      layer.attributes[std::string(op.attributes.substr(begin, end - begin))].integers = values;
    }
    return layer;
  }

 private:
  std::mt19937 random_{1};
};

TEST(Operators, NonsenseIsRefusedAsBadInput) {
  Nonsense nonsense;
  for (const Family& family : families()) {
    for (const Operator& op : family.operators) {
      for (int trial = 0; trial < 60; ++trial) {
        Composer composer;
        const Result<Exprs> result =
            guarded([&] { return lower_layer(nonsense.layer(composer, op)); });
        if (result || result.error().code != ErrorCode::kInternal) continue;
        ADD_FAILURE() << op.type << ": " << result.error().message;
        break;
      }
    }
  }
}

TEST(Ratio, FindsTheSimplestFractionOfAFloat) {
  const auto near = [](float value) {
    const auto ratio = Ratio::near(value);
    return ratio ? fmt::format("{}/{}", ratio->over, ratio->under) : "none";
  };
  EXPECT_EQ(near(0.6F), "3/5");
  EXPECT_EQ(near(-1.0F / 3), "-1/3");
  EXPECT_EQ(near(416.0F / 13), "32/1");
  EXPECT_EQ(near(0), "0/1");
  EXPECT_EQ(near(1e20F), "none");
  EXPECT_EQ(near(1e-20F), "none");
  EXPECT_EQ(near(NAN), "none");
}

TEST(Ratio, FoldsAsTheKernelsCompute) {
  const Dim n = Dim::symbol(0, {"n", 1, 12});
  for (const Fn fn : {Fn::kNeg, Fn::kAbs, Fn::kNot, Fn::kAdd, Fn::kSub, Fn::kMul, Fn::kDiv,
                      Fn::kMod, Fn::kMin, Fn::kMax, Fn::kEqual, Fn::kLess, Fn::kLessEqual}) {
    for (const auto& [a, b] : {std::pair<Dim, Dim>{n - 7, 3}, {5, n}, {9 - 2 * n, n + 1}}) {
      const auto folded = fold(fn, DataType::kInt64, {a}, {b}, {});
      ASSERT_TRUE(folded) << name_of(fn);
      for (int64_t value = 1; value <= 12; ++value) {
        const SymbolValues at(&value, 1);
        EXPECT_EQ(folded->floor().at(at), compute(fn, a.at(at), b.at(at))) << name_of(fn);
      }
    }
  }
}

}  // namespace
}  // namespace tare::lower
