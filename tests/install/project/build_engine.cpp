// build_engine MODEL ENGINE
#include <tare/tare.h>

#include <cstdio>

int main(int /*count*/, char** words) {
  const tare::Result<tare::Network> network = tare::Network::import(words[1]);
  const tare::Result<tare::Ledger> ledger =
      network ? tare::build(*network, words[2], {.target = "cpu"}) : network.error();
  std::puts(ledger ? ledger->text().c_str() : ledger.error().message.c_str());
  return ledger ? 0 : 1;
}
