#include <cstdlib>

extern "C" void double_init();
extern "C" void nccl_push_random_payloads(int seed, int rounds);

int main(int, char** arguments) {
  double_init();
  nccl_push_random_payloads(1, std::atoi(arguments[1]));
}
