#pragma once

#include <list>
#include <unordered_map>

#include "core/function_ref.h"
#include "core/locks.h"

namespace alnico {

// The items that were asked for most recently. Threads may share it, and items are made and
// destroyed without its lock, so that one caller's planning holds no other up.
template <class Key, class Item, class Hash>
class Cache {
 public:
  explicit Cache(size_t capacity) : capacity_(capacity) {}

  Item get(const Key& key, FunctionRef<Item()> make) {
    std::unique_lock lock(mutex_of(this));
    if (const auto found = entries_.find(key); found != entries_.end()) {
      order_.splice(order_.begin(), order_, found->second.place);
      return found->second.item;
    }
    lock.unlock();
    Item made = make();
    keep(key, made);
    return made;
  }

  void clear() {
    Entries dropped;
    const std::lock_guard lock(mutex_of(this));
    dropped.swap(entries_);
    order_.clear();
  }

 private:
  using Order = std::list<const Key*>;
  struct Entry {
    Item item;
    typename Order::iterator place;
  };
  using Entries = std::unordered_map<Key, Entry, Hash>;

  void keep(const Key& key, const Item& item) {
    Order place(1);  // Allocated first, so that running out of memory changes nothing.
    typename Entries::node_type dropped;
    const std::lock_guard lock(mutex_of(this));
    const auto [entry, is_new] = entries_.try_emplace(key, Entry{item, place.begin()});
    if (!is_new) return;
    place.front() = &entry->first;
    order_.splice(order_.begin(), place);
    if (entries_.size() <= capacity_) return;
    dropped = entries_.extract(*order_.back());
    order_.pop_back();
  }

  size_t capacity_;
  Entries entries_;
  Order order_;  // Most recent first.
};

}  // namespace alnico
