// An app that links two exported libraries. It prints their variant, and then "right" or the error.
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "dense.h"
#include "dots.h"

enum { kRows = 301, kDepth = 64, kColumns = 48, kWorkers = 3 };

struct Start {
  einforge_task task;
  void* data;
  int64_t worker;
};

static void* start_worker(void* argument) {
  const struct Start* start = (const struct Start*)argument;
  start->task(start->data, start->worker);
  return NULL;
}

static void parallel_for(void* context, int64_t count, einforge_task task, void* data) {
  pthread_t threads[kWorkers];
  struct Start starts[kWorkers];
  ++*(int*)context;
  for (int64_t i = 0; i < count; ++i) {
    const struct Start start = {task, data, i};
    starts[i] = start;
    if (pthread_create(&threads[i], NULL, start_worker, &starts[i]) != 0) abort();
  }
  for (int64_t i = 0; i < count; ++i) pthread_join(threads[i], NULL);
}

static float x[kRows][kDepth], y[kRows][kColumns];
static int8_t q[kRows][kDepth];
static int32_t z[kRows][kColumns];

static int is_right(void) {
  for (int m = 0; m < kRows; ++m) {
    for (int n = 0; n < kColumns; ++n) {
      int sum = 0;
      for (int k = 0; k < kDepth; ++k) sum += q[m][k] * ((((k * kColumns) + n) % 7) - 3);
      if (z[m][n] != sum || !(fabs(y[m][n] - tanh(sum / 64.0)) < 1e-5)) return 0;
    }
  }
  return 1;
}

int main(void) {
  int launches = 0;
  const einforge_threads threads = {kWorkers, parallel_for, &launches};
  for (int m = 0; m < kRows; ++m) {
    for (int k = 0; k < kDepth; ++k) x[m][k] = q[m][k] = (int8_t)((((m * 5) + k) % 11) - 5);
  }
  const int64_t first = dense_workspace_size(kRows, kWorkers);
  const int64_t second = dots_workspace_size(kRows, 1);
  const int64_t bytes = first > second ? first : second;
  void* workspace = bytes > 0 ? malloc((size_t)bytes) : NULL;
  printf("%s\n", dense_variant() ? dense_variant() : "none");

  int status = dense_run(*x, NULL, *y, kRows, workspace, bytes, &threads);
  const char* reason = dense_error(status);
  if (status == EINFORGE_OK) {
    status = dots_run(*q, *z, kRows, workspace, bytes, NULL);
    reason = dots_error(status);
  }
  if (status == EINFORGE_OK) reason = is_right() && launches > 0 ? "right" : "wrong";
  printf("%s\n", reason);
  free(workspace);
  return status;
}
