#include "backends/gpu/source.h"

#include <bitset>

#include "backends/gpu/params.h"
#include "kernel_sources.h"
#include "kernels/map.h"

namespace opkiln::gpu {
namespace {

constexpr std::string_view kBodyFolder = "backends/gpu/kernels/";

std::string_view EmbeddedText(std::string_view path) {
  for (const auto& [name, text] : kKernelSources) {
    if (path == name) return text;
  }
  throw std::logic_error(Join("no kernel source ", path));
}

// Appends a file, with each file of the bodies' folder that it includes in place of the directive.
void AppendFile(std::string_view path, std::string& source) {
  const std::string_view text = EmbeddedText(path);
  const std::string directive = Join("#include \"", kBodyFolder);
  for (size_t done = 0;;) {
    const size_t found = text.find(directive, done);
    source += Join("#line ", 1 + std::ranges::count(text.substr(0, done), '\n'), " \"", path,
                   "\"\n", text.substr(done, found - done));
    if (found == std::string_view::npos) return;
    const size_t start = text.find('"', found) + 1;
    const size_t end = text.find('"', start);
    AppendFile(text.substr(start, end - start), source);
    done = end + 1;
  }
}

std::string TypeMacros(KernelId kernel) {
  struct Element {
    const char* stored;
    const char* accumulator;
    const char* ring;
    const char* kind;
  };
  // In the order of ScalarType, from kInt8.
  constexpr Element kElements[] = {
      {"char", "char", "uchar", "INTEGER"},   {"short", "short", "ushort", "INTEGER"},
      {"int", "int", "uint", "INTEGER"},      {"long", "long", "ulong", "INTEGER"},
      {"uchar", "uchar", "uchar", "INTEGER"}, {"ushort", "ushort", "ushort", "INTEGER"},
      {"uint", "uint", "uint", "INTEGER"},    {"ulong", "ulong", "ulong", "INTEGER"},
      {"ushort", "float", "float", "HALF"},   {"ushort", "float", "float", "BFLOAT"},
      {"float", "float", "float", "FLOAT"},   {"double", "double", "double", "DOUBLE"}};
  const Element& element =
      kElements[static_cast<int>(kernel.element) - static_cast<int>(ScalarType::kInt8)];
  return Join("#define STORED ", element.stored, "\n#define ACC ", element.accumulator,
              "\n#define RING ", element.ring, "\n#define IS_", element.kind, "\n#define WIDTH ",
              int{kernel.width}, "\n#define INDEX ", kernel.long_index ? "long" : "int",
              "\n#define VARIANT ", int{kernel.variant}, "\n");
}

bool IsMap(KernelId kernel) { return kernel.body == Body::kMap || kernel.body == Body::kMapBlocks; }

const MapCode& CodeOf(const KernelLaunch& launch) {
  return static_cast<const MapParams*>(launch.params)->code;
}

// The steps as statements over the macros of map.inc. A float32 relu(x + y) becomes
//
//   #define MAP_INPUTS(X) X(v0, 0, 11, 0) X(v1, 1, 11, 16)
//   #define MAP_CODE CONSTANT(v8, 0) STEP(v24, FnAdd(v0, v1, v0), 11) OUTPUT(FnRelu(v24, v8, v24),
//   11)
std::string MapMacros(const MapCode& code) {
  constexpr const char* kNames[] = {
#define FN(Name, ...) "Fn" #Name,
#include "kernels/functions.def"
#undef FN
  };
  std::bitset<kFirstMapStep + kMaxMapSteps> is_read;
  std::string steps;
  for (int i = 0; i < code.step_count; ++i) {
    const MapStep& step = code.steps[i];
    steps += i + 1 < code.step_count ? Join(" STEP(v", kFirstMapStep + i, ", ") : " OUTPUT(";
    steps += kNames[step.fn];
    for (int k = 0; k < kMaxArity; ++k) {
      const int value = step.in[k < step.arity ? k : 0];
      is_read[value] = true;
      steps += Join(k == 0 ? "(v" : ", v", value);
    }
    steps += Join("), ", int{step.result}, ")");
  }
  std::string text = "#define MAP_INPUTS(X)";
  for (int i = 0; i < code.input_count; ++i) {
    text += Join(" X(v", i, ", ", i, ", ", int{code.input_types[i]}, ", ",
                 i * (kMaxMapStrides / code.input_count), ")");
  }
  text += "\n#define MAP_CODE";
  for (int value = kFirstMapConstant; value < kFirstMapStep; ++value) {
    if (is_read[value]) text += Join(" CONSTANT(v", value, ", ", value - kFirstMapConstant, ")");
  }
  return Join(text, steps, "\n");
}

// A map that reads each operand of `fn` from an array of its own.
MapParams MapOfOneStep(Fn fn, ScalarType type) {
  MapParams map{};
  map.code.step_count = 1;
  MapStep& step = map.code.steps[0];
  step.fn = static_cast<Byte>(fn);
  step.result =
      static_cast<Byte>(InfoOf(fn).signature == Signature::kPredicate ? ScalarType::kBool : type);
  map.code.input_count = step.arity = static_cast<Byte>(InfoOf(fn).arity);
  for (Byte k = 0; k < step.arity; ++k) {
    step.in[k] = k;
    map.code.input_types[k] = static_cast<Byte>(OperandType(fn, type, k));
  }
  return map;
}

}  // namespace

std::string NameOf(KernelId kernel) {
  return Join(InfoOf(kernel.body).name, "<", DTypeOf(kernel.element), " x ", int{kernel.width},
              kernel.long_index ? ", 64-bit indices>" : ">");
}

std::string SourceOf(const KernelLaunch& launch, std::string_view prelude) {
  std::string source = TypeMacros(launch.kernel);
  if (IsMap(launch.kernel)) source += MapMacros(CodeOf(launch));
  AppendFile(prelude, source);
  AppendFile(Join(kBodyFolder, "params.h"), source);
  AppendFile(Join(kBodyFolder, "common.inc"), source);
  AppendFile(Join(kBodyFolder, InfoOf(launch.kernel.body).name, ".inc"), source);
  return source;
}

void ForEachKernel(const std::function<void(const KernelLaunch&)>& visit) {
  const auto visit_with = [&](KernelId kernel, Fn fn) {
    const MapParams map = MapOfOneStep(fn, kernel.element);
    visit({kernel, &map, sizeof(map), kMaxPieces + 2, nullptr, 0, false, 0});
  };
  for (size_t body = 0; body < std::size(kBodies); ++body) {
    for (uint8_t element = 0; element < kScalarTypeCount; ++element) {
      for (const uint8_t width : {1, 2, 4, 16}) {
        for (int form = 0; form < 2 * (kBodies[body].last_variant + 1); ++form) {
          const KernelId id{static_cast<Body>(body), static_cast<ScalarType>(element), width,
                            form % 2 == 1, static_cast<uint8_t>(form / 2)};
          if (Exists(id)) visit_with(id, Fn::kAdd);
        }
      }
    }
  }
  for (int index = 0; index < kFnCount; ++index) {
    const auto fn = static_cast<Fn>(index);
    for (const ScalarType type : {ScalarType::kInt32, ScalarType::kFloat32, ScalarType::kFloat64}) {
      if (fn != Fn::kAdd && Holds(InfoOf(fn).types, type))
        visit_with({.body = Body::kMap, .element = type, .width = 4}, fn);
    }
  }
}

std::string SourceKey(const KernelLaunch& launch) {
  const uint32_t id = launch.kernel.Key();
  std::string key(reinterpret_cast<const char*>(&id), sizeof(id));
  if (IsMap(launch.kernel))
    key.append(reinterpret_cast<const char*>(&CodeOf(launch)), sizeof(MapCode));
  return key;
}

}  // namespace opkiln::gpu
