#pragma once

#include <functional>
#include <memory>
#include <typeinfo>
#include <vector>

#include "model/table.h"
#include "server/engine/component.h"
#include "server/rpc/call.h"
#include "server/rpc/components.h"
#include "server/rpc/event_kind.h"

namespace berth {

struct Settings;

namespace registry_internal {

// Describes a handler or a check. Its parameters are at most one component, then the Call, the
// request and, for a handler, where the answer goes. A member function's component is its object.
template <typename Function>
struct Signature;

template <typename R, typename... Output>
struct Signature<absl::Status (*)(Call&, const R&, Output...)> {
  using Request = R;
  using Needs = void;
  using Outputs = std::tuple<Output...>;
};

template <typename C, typename R, typename... Output>
struct Signature<absl::Status (*)(C, Call&, const R&, Output...)>
    : Signature<absl::Status (*)(Call&, const R&, Output...)> {
  using Needs = C;
};

template <typename C, typename... Parameters>
struct Signature<absl::Status (C::*)(Parameters...)>
    : Signature<absl::Status (*)(C&, Parameters...)> {};

template <auto kFunction, typename... Arguments>
absl::Status Invoke(const Components& components, Arguments&... arguments) {
  using Needs = typename Signature<decltype(kFunction)>::Needs;
  if constexpr (std::is_void_v<Needs>) {
    return kFunction(arguments...);
  } else {
    return std::invoke(kFunction, components.Resolve<Needs>(), arguments...);
  }
}

template <auto kHandler>
void Handle(const Components& components, Call& call, const google::protobuf::Message& message,
            Reply reply) {
  using Parts = Signature<decltype(kHandler)>;
  using Output = std::remove_cvref_t<std::tuple_element_t<0, typename Parts::Outputs>>;
  const auto& request = static_cast<const typename Parts::Request&>(message);
  absl::Status status;
  if constexpr (std::is_same_v<Output, Reply>) {
    status = Invoke<kHandler>(components, call, request, reply);
  } else {
    auto response = std::make_unique<Output>();
    status = Invoke<kHandler>(components, call, request, *response);
    if (status.ok()) reply(std::move(response));
  }
  if (!status.ok()) reply(std::move(status));
}

// These are only declared, to give the type of a stream handler's component.
template <typename C, typename Event>
C& ComponentOf(void (C::*)(Event));
template <typename C>
C ComponentOf(void (*)(C, StreamEvent));

}  // namespace registry_internal

// Declares the usual handler of the method `Name`, which fills in its response at once.
#define BERTH_HANDLER(Name) \
  absl::Status Name(Call& call, const v1::Name##Request& request, v1::Name##Response& response)

// Makes a check for an AccessRule from a function that takes the Call and the typed request.
template <auto kCheck>
absl::Status Checking(const Components& components, Call& call,
                      const google::protobuf::Message& request) {
  using Request = typename registry_internal::Signature<decltype(kCheck)>::Request;
  return registry_internal::Invoke<kCheck>(components, call, dynamic_cast<const Request&>(request));
}

// All that the modules add to the kernel. Each module has one function, Register, that fills in its
// part, and server/main/modules.cc lists those functions in order. Once the registry is filled, any
// thread may read it, and any number of engines may be opened from it.
class Registry {
 public:
  using Factory = std::unique_ptr<Component> (*)(Components& components);

  // Gives each engine a component of type T. `Parameters` are those of its constructor: each is a
  // reference to a part of the kernel, to something that the process provides, or to a component
  // that was added earlier. A pointer stands for one that may be absent.
  template <typename T, typename... Parameters>
  void AddComponent() {
    factories_.push_back([](Components& components) -> std::unique_ptr<Component> {
      auto component = std::make_unique<T>(components.Resolve<Parameters>()...);
      components.Provide(*component);
      return component;
    });
  }

  // Adds a live table that belongs to the component `Owner`. At start, `load` is called with that
  // component and each stored record, in the way that TableSet::Add describes.
  template <typename Owner, typename Record, typename Load>
  void AddTable(const Table<Record>& table, Load load) {
    tables_.push_back(&table);
    table_openers_.emplace_back(
        [&table, load](const Components& components, const Settings&, TableSet& set) {
          set.Add(table, std::bind_front(load, std::ref(components.Resolve<Owner&>())));
        });
  }

  // Adds an archived table, which handlers then reach through the call's archive.
  void AddArchivedTable(const AnyTable& table, Retention (*retention)(const Settings&)) {
    tables_.push_back(&table);
    table_openers_.emplace_back(
        [&table, retention](const Components&, const Settings& settings, TableSet& set) {
          set.AddArchived(table, retention(settings));
        });
  }

  // Serves the unary method that takes the handler's request. The handler either fills in a
  // response, or takes a `const Reply&` and answers in a later turn. If it returns an error, it
  // must not have used the reply.
  template <auto kHandler>
  void AddMethod(const AccessRule& rule) {
    using Parts = registry_internal::Signature<decltype(kHandler)>;
    using Request = typename Parts::Request;
    Require<typename Parts::Needs>();
    methods_.Add(Method{MethodTaking(*Request::descriptor()), &Request::default_instance(),

                        registry_internal::Handle<kHandler>, rule});
  }

  // Serves the streaming method that takes `Request`. The handler gets a component and each event.
  template <typename Request, auto kHandler>
  void AddStream(const AccessRule& rule, const StreamOptions& options = {}) {
    using Needs = decltype(registry_internal::ComponentOf(kHandler));
    Require<Needs>();
    const auto handle = [](const Components& components, StreamEvent event) {
      std::invoke(kHandler, components.Resolve<Needs>(), std::move(event));
    };
    methods_.Add(StreamMethod{MethodTaking(*Request::descriptor()), &Request::default_instance(),
                              options, handle, rule});
  }

  // Lets watchers of the event stream choose this kind.
  void AddEventKind(const EventKind& kind) { event_kinds_.push_back(kind); }

  const std::vector<EventKind>& event_kinds() const { return event_kinds_; }
  const MethodTable& methods() const { return methods_; }
  const std::vector<Factory>& factories() const { return factories_; }
  const std::vector<const AnyTable*>& tables() const { return tables_; }
  // Adds the modules' tables to the set of the engine that has these components.
  void OpenTables(const Components& components, const Settings& settings, TableSet& set) const {
    for (const auto& open : table_openers_) open(components, settings, set);
  }
  // The components that handlers take. An engine checks at its start that it has them all.
  const std::vector<const std::type_info*>& required() const { return required_; }

 private:
  template <typename Needs>
  void Require() {
    if constexpr (std::is_reference_v<Needs>) required_.push_back(&typeid(Needs));
  }

  MethodTable methods_;
  std::vector<EventKind> event_kinds_;
  std::vector<Factory> factories_;
  std::vector<const AnyTable*> tables_;
  std::vector<std::function<void(const Components&, const Settings&, TableSet&)>> table_openers_;
  std::vector<const std::type_info*> required_;
};

}  // namespace berth
