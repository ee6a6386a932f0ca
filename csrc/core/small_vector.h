#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <utility>

namespace alnico {

// A vector that holds its first N elements inline, so that shapes and operand lists cost no
// allocation on the eager path.
template <class T, int N>
class SmallVector {
 public:
  using value_type = T;

  SmallVector() {}
  explicit SmallVector(size_t count, const T& value = T()) { resize(count, value); }
  SmallVector(std::initializer_list<T> items) : SmallVector(items.begin(), items.end()) {}
  template <std::input_iterator It>
  SmallVector(It first, It last) {
    for (; first != last; ++first) emplace_back(*first);
  }
  SmallVector(const SmallVector& other) { copy_from(other); }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { release(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      clear();
      copy_from(other);
    }
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      release();
      take(other);
    }
    return *this;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t i) { return data_[i]; }
  const T& operator[](size_t i) const { return data_[i]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }
  bool contains(const T& value) const { return std::find(begin(), end(), value) != end(); }

  // Elements [first, last) as a new vector.
  SmallVector slice(int first, int last) const { return {begin() + first, begin() + last}; }

  template <class... Args>
  T& emplace_back(Args&&... args) {
    if (size_ < capacity_) return place(std::forward<Args>(args)...);
    T value(std::forward<Args>(args)...);  // The arguments may refer to an element.
    reserve(2 * capacity_);
    return place(std::move(value));
  }
  void push_back(T value) { emplace_back(std::move(value)); }
  void pop_back() { std::destroy_at(data_ + --size_); }
  void append(const SmallVector& other) {
    for (int i = 0, count = other.size(); i < count; ++i) emplace_back(other[i]);
  }
  void insert(int index, T value) {
    push_back(std::move(value));
    for (int i = size_ - 1; i > index; --i) std::swap(data_[i], data_[i - 1]);
  }
  void erase(int index) {
    std::move(begin() + index + 1, end(), begin() + index);
    pop_back();
  }
  void resize(int count, const T& value = T()) {
    while (size_ > count) pop_back();
    while (size_ < count) emplace_back(value);
  }
  void clear() {
    std::destroy(begin(), end());
    size_ = 0;
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  T* inline_data() { return reinterpret_cast<T*>(inline_); }

  template <class... Args>
  T& place(Args&&... args) {
    T* slot = new (end()) T(std::forward<Args>(args)...);
    ++size_;
    return *slot;
  }

  [[gnu::noinline]] void reserve(int capacity) {
    T* grown = std::allocator<T>().allocate(capacity);
    const int size = size_;
    std::uninitialized_move(begin(), end(), grown);
    release();
    data_ = grown;
    size_ = size;
    capacity_ = capacity;
  }

  void copy_from(const SmallVector& other) {
    if (other.size_ > capacity_) reserve(other.size_);
    for (const T& item : other) place(item);
  }

  void take(SmallVector& other) {
    if (other.data_ == other.inline_data()) {
      for (T& item : other) place(std::move(item));
      other.clear();
    } else {
      data_ = std::exchange(other.data_, other.inline_data());
      size_ = std::exchange(other.size_, 0);
      capacity_ = std::exchange(other.capacity_, N);
    }
  }

  void release() {
    clear();
    if (data_ != inline_data()) std::allocator<T>().deallocate(data_, capacity_);
    data_ = inline_data();
    capacity_ = N;
  }

  T* data_ = inline_data();
  int size_ = 0;
  int capacity_ = N;
  alignas(T) std::byte inline_[N * sizeof(T)];
};

}  // namespace alnico
