// How a join's kernel reports its matches.

#pragma once

#include "device/column.cuh"

// `Run` in mod.rs.
struct Run {
  u32 left, first_right, mask;
};

// Mirrored in blocks.rs. It has room for every run that can occur.
struct RunList {
  Run* runs;
  u32* count;

  __device__ void append(Run run) const {
    if (run.mask != 0) runs[atomicAdd(count, 1)] = run;
  }
};

// In a join only NULL is empty.
__device__ inline bool is_present(const Column& column, u32 row) {
  return row < column.rows && column.value(row).length > 0;
}
