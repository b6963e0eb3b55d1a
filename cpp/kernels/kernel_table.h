// Per device, the ordered candidates for each kernel and dtype.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "core/dtype.h"
#include "kernels/plan.h"
#include "kernels/types.h"

namespace opkiln {

// Why a candidate does not take a plan, or null if it does.
using Refusal = const char*;
inline constexpr Refusal kAccept = nullptr;

// Constant weights in the form that a kernel likes, made once for many runs.
using Prepared = std::shared_ptr<const void>;
// Gives constant weights as a dense array. That may be a copy, so hold it no longer than need be.
using DenseWeights = std::function<std::shared_ptr<const void>()>;

// A functor is a `template <typename Device, typename T> struct` with
//
//   using Plan = ...;
//   void operator()(const Device&, const Plan&, const Operands&) const;
//   static Refusal Check(const Device&, const Plan&);   // Optional. Without it, it takes all.
//   static Prepared Prepare(const Device&, const Plan&, const DenseWeights&);   // Optional.
//   static Prepared Restore(const Device&, const Plan&, const void*);   // Optional: its inverse.
template <typename Device>
class KernelTable {
 public:
  struct Candidate {
    std::string name;  // "kernel.candidate"
    Refusal (*check)(const Device&, const Plan&);
    void (*run)(const Device&, const Plan&, const Operands&);
    Prepared (*prepare)(const Device&, const Plan&, const DenseWeights&);  // These may be null.
    Prepared (*restore)(const Device&, const Plan&, const void*);
  };

  // Add the most specialised candidate first, and end with one that accepts everything.
  template <template <typename, typename> typename Functor, typename... Ts>
  void Add(const char* name, Types<Ts...>) {
    (AddOne<Functor<Device, Ts>>(name, TypesServedBy<Ts>()), ...);
  }

  // The same from plain functions, for a candidate whose code does not depend on the type.
  template <auto kRun, auto kCheck = nullptr, typename... Ts>
  void Add(const char* name, Types<Ts...>) {
    AddOne<FromFunctions<kRun, kCheck>>(name, (TypesServedBy<Ts>() | ...));
  }

  // The first candidate to accept, or null. Each refusal goes to refused(candidate, reason).
  template <typename Refused>
  const Candidate* Select(const Device& device, const Plan& plan, ScalarType scalar,
                          Refused refused) const {
    const std::vector<Candidate>& candidates = table_[plan.index()][static_cast<int>(scalar)];
    if (!preferred_.empty()) [[unlikely]] {
      for (const Candidate& candidate : candidates) {
        if (candidate.name == preferred_ && candidate.check(device, plan) == kAccept)
          return &candidate;
      }
    }
    for (const Candidate& candidate : candidates) {
      const Refusal refusal = candidate.check(device, plan);
      if (refusal == kAccept) return &candidate;
      refused(candidate, refusal);
    }
    return nullptr;
  }

  const std::vector<std::string>& names() const { return names_; }

  // For tests: the named candidate runs whenever it accepts. An empty name undoes it.
  void Prefer(std::string name) { preferred_ = std::move(name); }

 private:
  template <typename P>
  static P PlanOf(void (*run)(const Device&, const P&, const Operands&));

  template <auto kRun, auto kCheck>
  struct FromFunctions {
    using Plan = decltype(PlanOf(kRun));
    static Refusal Check(const Device& device, const Plan& plan) {
      if constexpr (std::is_null_pointer_v<decltype(kCheck)>) {
        return kAccept;
      } else {
        return kCheck(device, plan);
      }
    }
    void operator()(const Device& device, const Plan& plan, const Operands& io) const {
      kRun(device, plan, io);
    }
  };

  template <typename Functor>
  void AddOne(const char* name, TypeSet types) {
    using P = typename Functor::Plan;
    decltype(Candidate::prepare) prepare = nullptr;
    if constexpr (requires { &Functor::Prepare; }) {
      prepare = [](const Device& device, const Plan& plan,
                   const DenseWeights& weights) -> Prepared {
        return Functor::Prepare(device, *std::get_if<P>(&plan), weights);
      };
    }
    decltype(Candidate::restore) restore = nullptr;
    if constexpr (requires { &Functor::Restore; }) {
      restore = [](const Device& device, const Plan& plan, const void* prepared) -> Prepared {
        return Functor::Restore(device, *std::get_if<P>(&plan), prepared);
      };
    }
    Insert(
        Plan(P{}).index(), types, P::kName, name,
        []([[maybe_unused]] const Device& device, [[maybe_unused]] const Plan& plan) -> Refusal {
          if constexpr (requires { &Functor::Check; }) {
            return Functor::Check(device, *std::get_if<P>(&plan));
          } else {
            return kAccept;
          }
        },
        [](const Device& device, const Plan& plan, const Operands& io) {
          Functor{}(device, *std::get_if<P>(&plan), io);
        },
        prepare, restore);
  }

  [[gnu::noinline]] void Insert(size_t kernel, TypeSet types, const char* kernel_name,
                                const char* name, decltype(Candidate::check) check,
                                decltype(Candidate::run) run, decltype(Candidate::prepare) prepare,
                                decltype(Candidate::restore) restore) {
    const Candidate candidate{std::string(kernel_name) + "." + name, check, run, prepare, restore};
    for (int scalar = 0; scalar < kScalarTypeCount; ++scalar) {
      if ((types >> scalar & 1) != 0) table_[kernel][scalar].push_back(candidate);
    }
    if (names_.empty() || names_.back() != candidate.name) names_.push_back(candidate.name);
  }

  std::array<std::array<std::vector<Candidate>, kScalarTypeCount>, std::variant_size_v<Plan>>
      table_;
  std::vector<std::string> names_;
  std::string preferred_;
};

}  // namespace opkiln
