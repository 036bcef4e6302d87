#include "library.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <mutex>
#include <utility>
#include <vector>

#include "graph/error.h"
#include "graph/log.h"

namespace epforge::cann {
namespace {

constexpr const char* kDoctor = " `epforge doctor` checks the installation.";

// From 8.5 on. Each has what is lost without it. CANN itself searches the legacy one last.
constexpr std::pair<const char*, const char*> kOptionalLibraries[] = {
    {"libopapi_transformer.so", "Attention will run without CANN's fused operators"},
    {"libopapi_legacy.so", "Nodes that need CANN's legacy operators will stay on the CPU"},
};

struct Libraries {
  std::vector<void*> handles;
  Functions functions{};
};

// Never unloaded or freed: CANN runs threads of its own until the process ends.
const Libraries* loaded = nullptr;

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

bool Has(const std::string& folder, const char* file) {
  return access(Text(folder, "/", file).c_str(), F_OK) == 0;
}

bool HasRuntime(const std::string& folder) {
  return Has(folder, "libacl_rt.so") || Has(folder, "libascendcl.so");
}

// The libraries of a toolkit's home, or of the prefix that it was installed in.
std::string LibrariesBelow(const std::string& root) {
  for (const char* home :
       {"", "/cann", "/ascend-toolkit/latest", "/latest", "/nnae/latest", "/nnrt/latest"}) {
    const std::string folder = Text(root, home, "/lib64");
    if (HasRuntime(folder)) return folder;
  }
  return "";
}

// A place that the user named must be right, or another toolkit would be used unnoticed.
std::string FindLibraries() {
  for (const char* name : {"EPFORGE_CANN_LIBRARY_DIR", "ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME"}) {
    const std::string named = Variable(name);
    if (named.empty()) continue;
    const std::string folder = HasRuntime(named) ? named : LibrariesBelow(named);
    if (!folder.empty()) return folder;
    Fail(name, " names ", named, ", which has no libascendcl.so or libacl_rt.so. Name a CANN ",
         "toolkit, or unset it.");
  }
  for (const std::string& prefix : {Variable("HOME") + "/Ascend", Text("/usr/local/Ascend")}) {
    const std::string folder = LibrariesBelow(prefix);
    if (!folder.empty()) return folder;
  }
  Fail("no CANN toolkit was found in ~/Ascend or /usr/local/Ascend. Install one and source its ",
       "set_env.sh, which sets ASCEND_HOME_PATH.", kDoctor);
}

void* Open(const std::string& folder, const char* file) {
  const std::string path = Text(folder, "/", file);
  if (void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE)) return handle;
  const std::string reason = dlerror();
  const char* remedy = "Source the toolkit's set_env.sh.";
  if (reason.find("libascend_hal") != std::string::npos) {
    remedy = "Install the Ascend driver, or mount it in the container, and source set_env.sh.";
  } else if (!Has(folder, file)) {
    remedy = "Install the toolkit and the kernels package for this chip.";
  }
  Fail("cannot load ", path, ": ", reason, ". ", remedy, kDoctor);
}

void* Find(const Libraries& libraries, const char* name) {
  for (void* handle : libraries.handles) {
    if (void* function = dlsym(handle, name)) return function;
  }
  return nullptr;
}

Libraries OpenLibraries(const std::string& folder) {
  // From 8.5 on the libraries are split, and the old operator library must not be mixed in.
  std::vector<const char*> files{Has(folder, "libacl_rt.so") ? "libacl_rt.so" : "libascendcl.so",
                                 "libnnopbase.so"};
  const bool is_split = Has(folder, "libopapi_nn.so") || Has(folder, "libopapi_math.so");
  if (is_split) {
    files.insert(files.end(), {"libopapi_math.so", "libopapi_nn.so"});
  } else {
    files.push_back("libopapi.so");
  }
  Libraries libraries;
  for (const char* file : files) libraries.handles.push_back(Open(folder, file));
  for (const auto& [file, loss] : kOptionalLibraries) {
    if (!is_split || !Has(folder, file)) continue;
    try {
      libraries.handles.push_back(Open(folder, file));
    } catch (const Error& error) {
      LogWarning(Text(loss, ": ", error.what()).c_str());
    }
  }

  const char* missing = nullptr;
#define EPFORGE_RESOLVE(name)                                                             \
  libraries.functions.name = reinterpret_cast<decltype(&::name)>(Find(libraries, #name)); \
  if (!libraries.functions.name) missing = #name;
  EPFORGE_ACL_FUNCTIONS(EPFORGE_RESOLVE)
  if (missing) Fail("the CANN in ", folder, " lacks ", missing, ". Install CANN 8.1 or later.");
  EPFORGE_ACL_CAPTURE_FUNCTIONS(EPFORGE_RESOLVE)
#undef EPFORGE_RESOLVE
  libraries.functions.can_capture = EPFORGE_CANN_DECLARES_CAPTURE && !missing;
  return libraries;
}

}  // namespace

void LoadCann() {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (!loaded) loaded = new Libraries(OpenLibraries(FindLibraries()));
}

const Functions& Acl() { return loaded->functions; }

void* FindFunction(const std::string& name) { return Find(*loaded, name.c_str()); }

}  // namespace epforge::cann
