"""NVTX ranges, as a profiler receives them."""

import re
import shutil
import subprocess

import pytest

PROFILER = r"""
#include <stdio.h>
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

static int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* range) {
  return fprintf(stderr, "push %s\n", range->message.ascii);
}
static int pop(nvtxDomainHandle_t domain) { return fprintf(stderr, "pop\n"); }

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t tables) {
  const NvtxExportTableCallbacks* callbacks = tables(NVTX_ETID_CALLBACKS);
  NvtxFunctionTable table;
  unsigned size;
  callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push;
  *table[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop;
  return 1;
}
"""


def test_a_profiler_sees_loading_and_each_run(tare, tare_binary, engine, tmp_path):
    cache = tare_binary.parent.parent / "CMakeCache.txt"
    include = cache.exists() and re.search("TARE_CUDA_INCLUDE:PATH=(/.*)", cache.read_text())
    has_ranges = b"NVTX_INJECTION64_PATH" in tare_binary.read_bytes()
    if not (has_ranges and include and shutil.which("cc")):
        pytest.skip("needs a build tree with NVTX's header, and a C compiler")
    library = tmp_path / "profiler.so"
    command = ["cc", "-shared", "-fPIC", "-I", include[1], "-o", library, "-x", "c", "-"]
    subprocess.run(command, input=PROFILER, text=True, check=True)
    seen = tare("bench", engine, env={"NVTX_INJECTION64_PATH": str(library)}).stderr
    assert "push load\npop\npush create context\npop\npush small\npop\n" in seen
    assert seen.count("push") == seen.count("pop")
