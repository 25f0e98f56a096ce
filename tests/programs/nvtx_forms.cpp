// Every form of NVTX call, through NVIDIA's own headers, with no CUDA.
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <cstdio>
#include <thread>

nvtxEventAttributes_t attributes(nvtxMessageType_t type, nvtxMessageValue_t message) {
  nvtxEventAttributes_t result{};
  result.version = NVTX_VERSION;
  result.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  result.messageType = type;
  result.message = message;
  result.payloadType = 0x7777;  // of some later extension
  return result;
}

int main() {
  nvtxNameOsThreadA(gettid(), "main thread");
  const int outer = nvtxRangePushA("outer");
  const int inner = nvtxRangePushW(L"wide \u00e9\u4e16\U0001F600");

  const nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
  nvtxMessageValue_t message;
  message.registered = nvtxDomainRegisterStringW(domain, L"registered");
  const nvtxEventAttributes_t registered = attributes(NVTX_MESSAGE_TYPE_REGISTERED, message);
  const int in_domain = nvtxDomainRangePushEx(domain, &registered);
  nvtxRangePop();
  nvtxRangePop();
  nvtxDomainRangePop(domain);
  const int unmatched = nvtxRangePop();

  nvtxRangeId_t id;
  std::thread([&] { id = nvtxRangeStartA("across threads"); }).join();
  nvtxRangeEnd(id);
  nvtxMarkA("mark");
  nvtxMarkA(nullptr);
  nvtxRangePushA("never popped");
  std::printf("%d %d %d %d\n", outer, inner, in_domain, unmatched);
}
