// The ways in which reductions, scans and scatters combine two values.
#pragma once

#include "prelude.cuh"

struct Sum {
  template <class T>
  static T identity() {
    return 0;
  }
  template <class T>
  T operator()(T a, T b) const {
    return wrapping(a) + wrapping(b);
  }
};

struct Product {
  template <class T>
  static T identity() {
    return 1;
  }
  template <class T>
  T operator()(T a, T b) const {
    return wrapping(a) * wrapping(b);
  }
};

// Of equal extremes, these two keep a.
struct Minimum {
  template <class T>
  static T identity() {
    return highest<T>();
  }
  template <class T>
  T operator()(T a, T b) const {
    return smaller(a, b);
  }
};

struct Maximum {
  template <class T>
  static T identity() {
    return lowest<T>();
  }
  template <class T>
  T operator()(T a, T b) const {
    return larger(a, b);
  }
};

struct Replace {
  template <class T>
  T operator()(T, T b) const {
    return b;
  }
};
