// Reads a protobuf message into Python objects, by the tables in opkiln/onnx/_proto.py.
#include <protozero/pbf_reader.hpp>

#include "bindings/function.h"

namespace opkiln {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

// Two bytes of a file can ask for an object, so these bound what a small one makes us do.
constexpr int kMaxNesting = 256;
constexpr int64_t kMaxObjectBytes = int64_t{512} << 20;
constexpr int64_t kMessageBytes = 400;
constexpr int64_t kItemBytes = 48;

class MessageReader {
 public:
  explicit MessageReader(const char* start) : start_(start) {}

  // A message that comes twice is merged, as the format requires.
  void ReadInto(const py::object& message, protozero::data_view data, int depth) {
    Require<ValueError>(depth <= kMaxNesting, "its messages nest more than ", kMaxNesting, " deep");
    const py::dict fields = message.attr(fields_);
    const py::dict values = message.attr(dict_);
    values[size_] = data.size();
    for (pbf_reader reader(data); reader.next();) {
      const py::int_ tag(reader.tag());
      if (!fields.contains(tag)) {
        reader.skip();
        continue;
      }
      const py::tuple field = fields[tag];
      Field(reader, values, field[0], field[1], field[2].ptr() == Py_True, depth);
    }
  }

 private:
  void Spend(int64_t bytes) {
    Require<ValueError>((spent_ += bytes) <= kMaxObjectBytes, "its graph would take more than ",
                        kMaxObjectBytes >> 20, " MiB");
  }

  void Field(pbf_reader& reader, const py::dict& values, const py::object& name,
             const py::object& kind, bool repeats, int depth) {
    const bool is_delimited = reader.wire_type() == pbf_wire_type::length_delimited;
    const auto put = [&](const py::object& value) {
      Spend(kItemBytes);
      if (!repeats) return void(values[name] = value);
      if (!values.contains(name)) values[name] = py::list();
      py::list(values[name]).append(value);
    };
    if (PyType_Check(kind.ptr())) {
      if (!is_delimited) return reader.skip();
      Spend(kMessageBytes);
      const py::object inner =
          !repeats && values.contains(name) ? py::object(values[name]) : kind();
      put(inner);
      return ReadInto(inner, reader.get_view(), depth + 1);
    }
    const auto letter = static_cast<char>(PyUnicode_ReadChar(kind.ptr(), 0));
    if (letter == 's' || letter == 'b' || letter == 'v') {
      if (!is_delimited) return reader.skip();
      const protozero::data_view view = reader.get_view();
      const auto size = static_cast<Py_ssize_t>(view.size());
      if (letter == 'v') return put(py::make_tuple(view.data() - start_, size));
      return put(letter == 'b'
                     ? py::object(py::bytes(view.data(), size))
                     : Steal(PyUnicode_DecodeUTF8(view.data(), size, "backslashreplace")));
    }

    // The numbers of a tensor's data go, as they lie in memory, to the end of a bytearray.
    const bool is_data = letter < 'a';
    std::string data;
    const auto take = [&](auto number) {
      if (!is_data) return put(py::cast(number));
      data.append(reinterpret_cast<const char*>(&number), sizeof(number));
    };
    const auto numbers = [&](pbf_wire_type own, auto one, auto packed) {
      if (reader.wire_type() == own) return take((reader.*one)());
      if (!is_delimited || !(repeats || is_data)) return reader.skip();
      for (const auto number : (reader.*packed)()) take(number);
    };
    if (letter == 'i' || letter == 'I') {
      numbers(pbf_wire_type::varint, &pbf_reader::get_int64, &pbf_reader::get_packed_int64);
    } else if (letter == 'D') {
      numbers(pbf_wire_type::fixed64, &pbf_reader::get_double, &pbf_reader::get_packed_double);
    } else {
      numbers(pbf_wire_type::fixed32, &pbf_reader::get_float, &pbf_reader::get_packed_float);
    }
    if (!is_data) return;
    if (!values.contains(name)) values[name] = py::bytearray();
    values[name].attr("extend")(py::memoryview::from_memory(data.data(), std::ssize(data), true));
  }

  const char* start_;
  int64_t spent_ = 0;
  const py::str fields_ = "FIELDS";
  const py::str dict_ = "__dict__";
  const py::str size_ = "size_bytes";
};

}  // namespace

void DefineProtobuf(py::module_& module) {
  module.def("read_message", [](const py::object& message, const py::buffer& buffer) {
    const py::buffer_info bytes = buffer.request();
    const auto* start = static_cast<const char*>(bytes.ptr);
    try {
      MessageReader(start).ReadInto(message, {start, static_cast<size_t>(bytes.size)}, 0);
    } catch (const protozero::exception&) {
      return false;
    } catch (const ValueError& error) {
      throw py::value_error(error.what());
    }
    return true;
  });
}

}  // namespace opkiln
