// What the hardware can do, with no library in the way: plain copies and independent multiply-adds.
#include <pthread.h>
#include <stdint.h>
#include <string.h>

enum { kMaxThreads = 256, kChains = 12 };

#if defined(__AVX512F__)
enum { kVectorBytes = 64 };
#elif defined(__AVX__)
enum { kVectorBytes = 32 };
#else
enum { kVectorBytes = 16 };
#endif
typedef float Vector __attribute__((vector_size(kVectorBytes)));

enum { kMultiplyAdd, kLibraryCopy, kVectorCopy, kStreamedCopy };

typedef struct {
  const char* src;
  char* dst;
  int64_t kind;
  int64_t size;  // In bytes, or in float32 multiply-adds.
  int64_t repeats;
} Job;

static void Copy(Job job) {
  if (job.kind == kLibraryCopy) return (void)memcpy(job.dst, job.src, job.size);
  for (int64_t i = 0; i < job.size; i += kVectorBytes) {
    Vector v = *(const Vector*)(job.src + i);
#if defined(__AVX__)
    if (job.kind == kStreamedCopy) {
      __asm__("vmovntps %1, %0" : "=m"(*(Vector*)(job.dst + i)) : "v"(v));
      continue;
    }
#endif
    *(volatile Vector*)(job.dst + i) = v;
  }
}

static void* Work(void* shared) {
  const Job job = *(const Job*)shared;
  if (job.kind != kMultiplyAdd) {
    for (int64_t i = 0; i < job.repeats; ++i) {
      Copy(job);
      __asm__ volatile("" : : : "memory");
    }
    return NULL;
  }
  volatile float opaque = 0.5F;
  const Vector factor = (Vector){0} + opaque;
  Vector sums[kChains];
  for (int k = 0; k < kChains; ++k) sums[k] = factor + (float)k;
  for (int64_t left = job.size * job.repeats / (kChains * kVectorBytes / 4); left > 0; --left) {
#pragma GCC unroll 12
    for (int k = 0; k < kChains; ++k) sums[k] = sums[k] * factor + factor;
  }
  for (int k = 0; k < kChains; ++k) opaque = sums[k][0];
  return NULL;
}

// The arrays start on a cache line, and have one to spare for each thread.
// Each thread repeats its own share, and none waits for another between repeats.
void run(const char* src, char* dst, int64_t kind, int64_t size, int64_t repeats, int64_t threads) {
  pthread_t handles[kMaxThreads];
  Job jobs[kMaxThreads];
  const int64_t share = (size / threads + 63) / 64 * 64;
  for (int64_t i = threads - 1; i >= 0; --i) {
    jobs[i] = (Job){src + i * share, dst + i * share, kind, share, repeats};
    i > 0 ? (void)pthread_create(&handles[i], NULL, Work, &jobs[i]) : (void)Work(&jobs[i]);
  }
  for (int64_t i = 1; i < threads; ++i) pthread_join(handles[i], NULL);
}
