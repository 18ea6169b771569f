// The matching of rows to columns with the greatest sum of gains, where each row has few choices.
#pragma once

#include <cstdint>
#include <vector>

namespace tare::vision {

// Shortest augmenting paths, as Jonker and Volgenant find them. It allocates only when it is made.
class Assignment {
 public:
  static constexpr int kChoices = 8;  // a row keeps its best

  Assignment(int most_rows, int most_columns);
  static int64_t bytes(int most_rows, int most_columns);

  void start(int rows, int columns);
  void offer(int row, int column, float gain);  // above 0
  void solve();
  int column_of(int row) const;  // or -1

 private:
  struct Choice {
    int column;
    float gain;
  };
  struct Row {
    int count = 0;
    int column = -1;
    float potential = 0;
  };
  // After the real ones, each row has one of its own that stands for no match.
  struct Column {
    int row = -1;
    int reached_from = -1;  // a row, in the present search
    bool is_settled = false;
    float distance = 0;
    float potential = 0;
  };

  void reach(int column, int row, float distance);
  void augment(int first_row);

  int real_columns_ = 0;
  std::vector<Choice> choices_;
  std::vector<Row> rows_;
  std::vector<Column> columns_;
  std::vector<int> reached_;
};

}  // namespace tare::vision
