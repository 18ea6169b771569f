// tare._core: what the package in tare/ needs of the runtime. tare/_core.pyi has its types.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "base/failure.h"
#include "base/units.h"
#include "engine/accounting.h"
#include "report/engine/ledger_json.h"
#include "runner.h"
#include "runtime/loaded.h"

namespace tare::python {
namespace {

// Names come from models and paths from users, so neither need be UTF-8.
nb::object text_of(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

std::string string_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

void raise_failure(const std::exception_ptr& thrown, void* /*unused*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Failure& failure) {
    const ErrorCode code = failure.error().code;
    const char* name = code == ErrorCode::kInvalidArgument ? "ArgumentError"
                       : code == ErrorCode::kDoesNotFit    ? "DoesNotFitError"
                                                           : "Error";
    const nb::object type = nb::module_::import_("tare._errors").attr(name);
    PyErr_SetObject(type.ptr(), text_of(failure.error().message).ptr());
  }
}

// An engine that is open but not loaded, and so may be for another machine.
class Stored {
 public:
  explicit Stored(std::shared_ptr<const File> file)
      : engine_(open_engine(std::move(file), Purpose::kRun)) {}

  int descriptor() const { return engine_.file->descriptor(); }
  nb::object name() const { return text_of(program().name); }
  int threads() const { return program().threads; }
  bool is_for_gpu() const { return program().target.device == Device::kCuda; }
  bool shares_ram() const { return program().target.gpu.shared_ram; }
  nb::list inputs() const { return ports(program().inputs); }
  nb::list outputs() const { return ports(program().outputs); }

  std::vector<int> counted_axes() const {
    std::vector<int> axes;
    for (const Program::Port& port : program().outputs) {
      axes.push_back(port.count < 0 ? -1 : port.counted_axis);
    }
    return axes;
  }

  nb::tuple ledger(bool exclusive) const {
    const Ledger ledger = make_ledger(program(), program().target.platform, exclusive);
    return nb::make_tuple(text_of(ledger_json(ledger).dump()), text_of(ledger.text()));
  }

  void save(const nb::bytes& path) const {
    NewFile copy(string_of(path));
    const nb::gil_scoped_release unlocked;
    const File& file = *engine_.file;
    std::vector<std::byte> buffer(kMiB);
    while (copy.size() < file.size()) {
      const std::span piece(buffer.data(), std::min(kMiB, file.size() - copy.size()));
      file.read(copy.size(), piece);
      copy.write(piece);
    }
    copy.commit();
  }

  Engine load(int device, bool exclusive, bool check_memory) const {
    return Engine::Impl::load(
        engine_.file,
        {.device = device, .exclusive = exclusive, .check_free_memory = check_memory});
  }

 private:
  const Program& program() const { return engine_.program; }

  nb::list ports(const std::vector<Program::Port>& planned) const {
    nb::list list;
    for (const Port& port : describe(program(), planned)) {
      list.append(nb::make_tuple(text_of(port.name), name_of(port.type), port.min, port.max));
    }
    return list;
  }

  EngineFile engine_;
};

Stored open_path(const nb::bytes& path) { return Stored(std::make_shared<File>(string_of(path))); }

Stored open_bytes(const nb::ndarray<const uint8_t, nb::c_contig, nb::device::cpu>& bytes) {
  return Stored(
      std::make_shared<File>("the engine", std::as_bytes(std::span(bytes.data(), bytes.size()))));
}

void define(nb::module_& module) {
  using Unlocked = nb::call_guard<nb::gil_scoped_release>;
  nb::register_exception_translator(raise_failure);
  nb::set_leak_warnings(false);  // other libraries keep their users' objects until after the end

  module.def("version", version);
  module.def("parse_size", parse_size);
  module.def("size_text", size_text);
  module.def("open_path", open_path);
  module.def("open_bytes", open_bytes, Unlocked());

  nb::class_<Stored>(module, "Stored")
      .def_prop_ro("descriptor", &Stored::descriptor)
      .def_prop_ro("name", &Stored::name)
      .def_prop_ro("threads", &Stored::threads)
      .def_prop_ro("is_for_gpu", &Stored::is_for_gpu)
      .def_prop_ro("shares_ram", &Stored::shares_ram)
      .def_prop_ro("inputs", &Stored::inputs)
      .def_prop_ro("outputs", &Stored::outputs)
      .def_prop_ro("counted_axes", &Stored::counted_axes)
      .def("ledger", &Stored::ledger)
      .def("save", &Stored::save)
      .def("load", &Stored::load, Unlocked());
  const nb::class_<Engine> loaded(module, "Loaded");
  nb::class_<Runner>(module, "Runner")
      .def(nb::init<Engine, int, std::vector<int>>())
      .def("set_input", &Runner::set_input, nb::arg(), nb::arg().none())
      .def("output_shapes", &Runner::output_shapes)
      .def("run", &Runner::run, nb::arg(), nb::arg().none())
      .def("found_shape", &Runner::found_shape);
}

}  // namespace
}  // namespace tare::python

NB_MODULE(_core, module) { tare::python::define(module); }
