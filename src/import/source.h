// A program as it was written, whatever its format: StableHLO's ops and attribute names, with calls, tuples, captures
// and dynamic sizes still in place. The readers (mlir/, bytecode/, hlo/) produce it, and lower/ turns it into a graph.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "support/error.h"
#include "support/tensor.h"

namespace treadle::source {

constexpr int64_t kDynamic = -1;

// An array or a tuple. Dims may be kDynamic.
struct Type {
  std::vector<TensorType> leaves;  // The array itself, or all that a tuple holds.
  std::vector<std::shared_ptr<const Type>> elements;
  int depth = 0;  // Of tuples within tuples.

  // The position among the leaves at which an element of a tuple starts.
  size_t first_leaf(size_t element) const;
};
using TypeRef = std::shared_ptr<const Type>;

TypeRef array_type(const Location& location, TensorType type);
TypeRef tuple_type(const Location& location, std::vector<TypeRef> elements);
bool is_static(const TensorType& type);
// Whether `actual` is `declared` with its dynamic sizes fixed.
bool conforms(const TensorType& actual, const TensorType& declared);
// "f32[?,3]"
std::string describe(const TensorType& type);

// A number, a boolean or an array of them.
struct Literal {
  TensorType type;
  Tensor elements;  // Of rank 0 if all are the same, and without data if the producer elided them.

  bool is_elided() const { return elements.data() == nullptr; }
  bool is_splat() const { return elements.type().rank() == 0; }
};

// `bytes` holds one element or all of them. Booleans may also be packed eight to a byte.
Literal make_literal(const Location& location, const TensorType& type, std::string_view bytes);

// Cheap to copy. An enum is its name, a struct is a dictionary, and a sharding is its text.
class Attribute {
 public:
  using List = std::vector<Attribute>;
  using Dictionary = std::vector<std::pair<std::string, Attribute>>;
  using Content = std::variant<Literal, std::string, List, Dictionary>;

  Attribute() = default;  // Absent.
  // Throws ResourceExhausted if it is too deep or too large to walk.
  explicit Attribute(Content content);
  static Attribute of(int64_t integer);
  static Attribute of(const Dims& integers);

  explicit operator bool() const { return content_ != nullptr; }
  template <typename Kind>
  const Kind* as() const {
    return std::get_if<Kind>(content_.get());
  }
  // Absent unless this is a dictionary with such an entry.
  const Attribute& operator[](std::string_view name) const;
  // Empty unless this is a list, or a string.
  std::span<const Attribute> items() const;
  std::string_view text() const;
  // The elements of an integer or boolean literal, or of nested lists of them. None if absent.
  std::optional<Dims> integers() const;
  // Whether this is a single integer or boolean other than zero.
  bool is_set() const;

 private:
  std::shared_ptr<const Content> content_;
  int depth_ = 0, parts_ = 0;  // A part that is shared counts at each of its places.
};

// Numbers the values of one function.
using ValueId = int;
struct Op;

struct Block {
  std::vector<ValueId> arguments;
  std::vector<Op> ops;
  std::vector<ValueId> results;
};

struct Op {
  std::string name;  // "add" for StableHLO's own ops; otherwise with the dialect, as "chlo.erf".
  std::vector<ValueId> operands, results;
  Attribute attributes;  // A dictionary. The fields of dimension numbers are entries of their own.
  std::vector<Block> regions;
  Location location;
};

// Every value is defined before its uses, in the same block or in one around it.
struct Function {
  bool is_public = false;
  Block body;
  std::vector<TypeRef> types;                        // By value.
  std::vector<bool> donated;                         // By leaf of the arguments; may stop short.
  Attribute argument_attributes, result_attributes;  // Lists of dictionaries.
  Location location;

  ValueId add_value(TypeRef type);
  std::vector<TensorType> leaves_of(std::span<const ValueId> values) const;
};

struct Program {
  std::string name;
  int64_t replicas = 1, partitions = 1;
  std::map<std::string, Function, std::less<>> functions;
  std::map<std::string, std::string> meshes;  // Shardy's, as text.

  // These take the attributes of MLIR's module, mesh and function ops.
  void set_module(const Attribute& attributes);
  void add_mesh(const Attribute& attributes);
  void add_function(const Attribute& attributes, Function function);
};

// What Op calls an MLIR op: "add" for both "stablehlo.add" and "vhlo.add_v1".
std::string_view op_name(std::string_view name);

}  // namespace treadle::source
