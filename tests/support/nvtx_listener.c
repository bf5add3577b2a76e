/* An NVTX tool that writes each push and pop to the file in NVTX_LOG, as tab-separated
   thread, interface, colour and message. A pop has no colour or message. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static FILE *out;

static int note(const char *interface, unsigned colour, const char *message) {
  unsigned long thread = (unsigned long)pthread_self();
  if (message) fprintf(out, "%lu\t%s\t%u\t%s\n", thread, interface, colour, message);
  else fprintf(out, "%lu\t%s\n", thread, interface);
  return fflush(out);
}

static int core_push(const char *message) { return note("core", 0, message); }
static int core_pop(void) { return note("core", 0, NULL); }
static int domain_pop(nvtxDomainHandle_t domain) { return note("domain", 0, NULL); }

static int domain_push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event) {
  /* A registered string's handle is its copy, so both kinds of message are plain strings. */
  return note("domain", event->color, event->message.ascii);
}

static nvtxStringHandle_t register_string(nvtxDomainHandle_t domain, const char *text) {
  return (nvtxStringHandle_t)strdup(text);
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table) {
  const NvtxExportTableCallbacks *callbacks = get_export_table(NVTX_ETID_CALLBACKS);
  NvtxFunctionTable core, domains;
  unsigned size;
  if (!out) out = fopen(getenv("NVTX_LOG"), "a");
  callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &core, &size);
  callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &domains, &size);
  *core[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)core_push;
  *core[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)core_pop;
  *domains[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)domain_push;
  *domains[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)domain_pop;
  *domains[NVTX_CBID_CORE2_DomainRegisterStringA] = (NvtxFunctionPointer)register_string;
  return 1;
}
