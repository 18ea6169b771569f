// Generating tokens with a decoder's engine. This is part of libtare_runtime.
//
//   Generator generator = Generator::create(engine).value();
//   generator.feed(prompt);
//   while (generator.room() > 0) {
//     const int64_t token = generator.next().value();
//     if (generator.is_end(token)) break;
//   }
#pragma once

#include "tare/engine.h"

namespace tare {

// Applied in this order.
struct Sampling {
  float temperature = 0;  // 0: always the likeliest token
  int64_t top_k = 0;      // only this many of the likeliest; 0: all
  float top_p = 1;        // only the fewest whose probabilities add up to this
  uint64_t seed = 0;
};

// One sequence at a time, on a context of its own. Once it exists, no call on it allocates unless
// it fails.
class TARE_API Generator {
 public:
  static Result<Generator> create(const Engine& engine, const ContextOptions& options = {});
  Generator(Generator&&) noexcept;
  Generator& operator=(Generator&&) noexcept;
  ~Generator();

  // Also starts the random numbers afresh.
  Status set_sampling(const Sampling& sampling);
  // Forgets the sequence.
  Status reset();

  // Gives an encoder-decoder the tokens that it is to answer, and forgets the sequence. An encoder
  // that takes anything else, such as sound, is given that through context(), after reset().
  Status encode(std::span<const int64_t> tokens);
  // Adds tokens to the sequence, a chunk in each run: a prompt, or the next turn of a chat.
  Status feed(std::span<const int64_t> tokens);
  // Chooses a token and adds it. An empty sequence is first given the model's own start.
  Result<int64_t> next();
  // What next() would choose from, in host memory. Valid until the next call.
  Result<std::span<const float>> logits();

  bool takes_source() const;  // whether encode() applies
  bool is_end(int64_t token) const;
  int64_t length() const;  // of the sequence
  int64_t room() const;    // tokens that can still be added
  Context& context();

  struct Impl;

 private:
  explicit Generator(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace tare
