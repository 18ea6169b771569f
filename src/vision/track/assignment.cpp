#include "vision/track/assignment.h"

#include <algorithm>
#include <span>
#include <utility>

namespace tare::vision {

Assignment::Assignment(int most_rows, int most_columns) : choices_(size_t{kChoices} * most_rows) {
  rows_.reserve(most_rows);
  columns_.reserve(most_rows + most_columns);
  reached_.reserve(most_rows + most_columns);
}

int64_t Assignment::bytes(int most_rows, int most_columns) {
  return static_cast<int64_t>(most_rows * (kChoices * sizeof(Choice) + sizeof(Row)) +
                              (most_rows + most_columns) * (sizeof(Column) + sizeof(int)));
}

void Assignment::start(int rows, int columns) {
  real_columns_ = columns;
  rows_.assign(rows, {});
  columns_.assign(columns + rows, {});
}

void Assignment::offer(int row, int column, float gain) {
  Choice* const first = &choices_[size_t{kChoices} * row];
  if (rows_[row].count < kChoices) {
    first[rows_[row].count++] = {column, gain};
    return;
  }
  Choice* const worst = std::min_element(
      first, first + kChoices, [](const Choice& a, const Choice& b) { return a.gain < b.gain; });
  if (gain > worst->gain) *worst = {column, gain};
}

void Assignment::solve() {
  for (int row = 0; row < std::ssize(rows_); ++row) {
    if (rows_[row].count > 0) augment(row);
  }
}

int Assignment::column_of(int row) const {
  return rows_[row].column < real_columns_ ? rows_[row].column : -1;
}

void Assignment::reach(int column, int row, float distance) {
  Column& to = columns_[column];
  distance -= rows_[row].potential + to.potential;
  if (to.reached_from < 0) {
    reached_.push_back(column);
  } else if (to.is_settled || distance >= to.distance) {
    return;
  }
  to.reached_from = row;
  to.distance = distance;
}

void Assignment::augment(int first_row) {
  int last = -1;  // the nearest column that is not yet settled
  float distance = 0;
  for (int row = first_row; row >= 0; row = columns_[last].row) {
    for (const Choice& choice : std::span(&choices_[size_t{kChoices} * row], rows_[row].count)) {
      reach(choice.column, row, distance - choice.gain);
    }
    reach(real_columns_ + row, row, distance);
    last = *std::min_element(reached_.begin(), reached_.end(), [&](int a, int b) {
      return std::pair(columns_[a].is_settled, columns_[a].distance) <
             std::pair(columns_[b].is_settled, columns_[b].distance);
    });
    columns_[last].is_settled = true;
    distance = columns_[last].distance;
  }
  rows_[first_row].potential += distance;
  for (const int each : reached_) {
    Column& column = columns_[each];
    if (!column.is_settled || column.row < 0) continue;
    rows_[column.row].potential += distance - column.distance;
    column.potential -= distance - column.distance;
  }
  while (last >= 0) {
    const int row = columns_[last].row = columns_[last].reached_from;
    std::swap(rows_[row].column, last);
  }
  for (const int each : reached_) {
    columns_[each].reached_from = -1;
    columns_[each].is_settled = false;
  }
  reached_.clear();
}

}  // namespace tare::vision
