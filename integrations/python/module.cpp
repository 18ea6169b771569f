// tare._core: what the package in tare/ needs of the runtime. tare/_core.pyi has its types.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "errors.h"
#include "runner.h"
#include "tare/generate.h"
#include "tare/stored_engine.h"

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
  } catch (const Raised& raised) {
    const ErrorCode code = raised.error.code;
    const char* name = code == ErrorCode::kInvalidArgument ? "ArgumentError"
                       : code == ErrorCode::kDoesNotFit    ? "DoesNotFitError"
                                                           : "Error";
    const nb::object type = nb::module_::import_("tare._errors").attr(name);
    PyErr_SetObject(type.ptr(), text_of(raised.error.message).ptr());
  }
}

nb::list ports_of(const std::vector<Port>& ports) {
  nb::list list;
  for (const Port& port : ports) {
    list.append(nb::make_tuple(text_of(port.name), name_of(port.type), port.min, port.max));
  }
  return list;
}

// The fields of tare._ledger.Ledger, with a line's kinds as their numbers.
nb::tuple fields_of(const Ledger& ledger) {
  nb::list lines;
  for (const auto& [name, memory, part, scope, basis, bytes] : ledger.lines) {
    lines.append(nb::make_tuple(text_of(name), static_cast<int>(memory), static_cast<int>(part),
                                static_cast<int>(scope), static_cast<int>(basis), bytes));
  }
  return nb::make_tuple(text_of(ledger.target), ledger.peak(), ledger.total(Ledger::Memory::kHost),
                        ledger.total(Ledger::Memory::kDevice), ledger.device_startup, ledger.budget,
                        ledger.reserve, lines, text_of(ledger.text()));
}

using Stored = StoredEngine;

Stored open_path(const nb::bytes& path) { return checked(Stored::open(string_of(path))); }

Stored open_bytes(const nb::ndarray<const uint8_t, nb::c_contig, nb::device::cpu>& bytes) {
  return checked(Stored::open(std::as_bytes(std::span(bytes.data(), bytes.size()))));
}

void save(const Stored& stored, const nb::bytes& path) {
  const std::string name = string_of(path);
  const nb::gil_scoped_release unlocked;
  checked(stored.save(name));
}

// The engine, and what it has to say if the process holds more than was stated.
nb::tuple load(const Stored& stored, int device, bool exclusive, bool check_memory) {
  std::string warning;
  Engine engine = [&] {
    const nb::gil_scoped_release unlocked;
    return checked(stored.load({.device = device,
                                .exclusive = exclusive,
                                .check_free_memory = check_memory,
                                .on_warning = [&](std::string_view text) { warning = text; }}));
  }();
  return nb::make_tuple(std::move(engine), text_of(warning));
}

using Unlocked = nb::call_guard<nb::gil_scoped_release>;

void write_input(Generator& self, std::string_view name, const Dims& shape, const nb::bytes& data) {
  checked(self.context().set_shape(name, shape));
  checked(self.context().write(name, std::as_bytes(std::span(data.c_str(), data.size()))));
}

nb::bytes logits_of(Generator& self) {
  const std::span<const float> logits = checked(self.logits());
  return nb::bytes(logits.data(), logits.size_bytes());
}

void define_generator(nb::module_& module) {
  nb::class_<Generator>(module, "Generator")
      .def("__init__",
           [](Generator* self, const Engine& engine) {
             new (self) Generator(checked(Generator::create(engine)));
           })
      .def_prop_ro("takes_source", &Generator::takes_source)
      .def_prop_ro("length", &Generator::length)
      .def_prop_ro("room", &Generator::room)
      .def("set_sampling",
           [](Generator& self, float temperature, int64_t top_k, float top_p, uint64_t seed) {
             checked(self.set_sampling({temperature, top_k, top_p, seed}));
           })
      .def("reset", [](Generator& self) { checked(self.reset()); })
      .def("write", write_input)
      .def("encode", [](Generator& self, const Dims& tokens) { checked(self.encode(tokens)); })
      .def(
          "feed", [](Generator& self, const Dims& tokens) { checked(self.feed(tokens)); },
          Unlocked())
      .def(
          "next", [](Generator& self) { return checked(self.next()); }, Unlocked())
      .def("logits", logits_of)
      .def("is_end", &Generator::is_end);
}

void define(nb::module_& module) {
  nb::register_exception_translator(raise_failure);
  nb::set_leak_warnings(false);  // other libraries keep their users' objects until after the end

  module.def("version", version);
  module.def("parse_size", [](std::string_view text) { return checked(size_from_text(text)); });
  module.def("size_text", size_to_text);
  module.def("open_path", open_path);
  module.def("open_bytes", open_bytes, Unlocked());

  nb::class_<Stored>(module, "Stored")
      .def_prop_ro("descriptor", &Stored::descriptor)
      .def_prop_ro("name", [](const Stored& self) { return text_of(self.name()); })
      .def_prop_ro("threads", &Stored::threads)
      .def_prop_ro("is_for_gpu", [](const Stored& self) { return self.device() == Device::kCuda; })
      .def_prop_ro("shares_ram",
                   [](const Stored& self) {
                     const Ledger ledger = self.ledger();
                     return ledger.bounds_host && ledger.bounds_device;
                   })
      .def_prop_ro("inputs", [](const Stored& self) { return ports_of(self.inputs()); })
      .def_prop_ro("outputs", [](const Stored& self) { return ports_of(self.outputs()); })
      .def_prop_ro("counted_axes", &Stored::counted_axes)
      .def("ledger",
           [](const Stored& self, bool exclusive) { return fields_of(self.ledger(!exclusive)); })
      .def("save", save)
      .def("load", load);
  nb::class_<Engine>(module, "Loaded").def("ledger", [](const Engine& self) {
    return fields_of(self.ledger());
  });
  nb::class_<Runner>(module, "Runner")
      .def(nb::init<Engine, int, std::vector<int>>())
      .def("set_input", &Runner::set_input, nb::arg(), nb::arg().none())
      .def("output_shapes", &Runner::output_shapes)
      .def("run", &Runner::run, nb::arg(), nb::arg().none())
      .def("found_shape", &Runner::found_shape)
      .def("reset", &Runner::reset);
  define_generator(module);
}

}  // namespace
}  // namespace tare::python

NB_MODULE(_core, module) { tare::python::define(module); }
