// A C interface to RocksDB's HyperClockCache, one call for a whole read.

#include <cstdint>
#include <cstdlib>
#include <cstring>

#include <rocksdb/cache.h>

using rocksdb::Cache;
using Owner = std::shared_ptr<Cache>;

constexpr size_t kPage = 8192;

extern "C" {

// Metadata is not charged, so that it holds as many pages as the other contenders.
Owner* hyperclock_new(size_t pages) noexcept {
  rocksdb::HyperClockCacheOptions options(pages * kPage, kPage);
  options.metadata_charge_policy = rocksdb::kDontChargeCacheMetadata;
  Owner cache = options.MakeSharedCache();
  return cache ? new Owner(cache) : nullptr;
}

void hyperclock_free(Owner* owner) noexcept { delete owner; }

uint64_t hyperclock_word(Owner* owner, uint64_t page, size_t offset, const void* source,
                         void (*load)(const void*, uint64_t, char*)) noexcept {
  Cache& cache = **owner;
  // This cache takes only keys of 16 bytes, and hashes them itself.
  const uint64_t words[2] = {1, page};
  const rocksdb::Slice key(reinterpret_cast<const char*>(words), sizeof words);
  Cache::Handle* handle = cache.Lookup(key);
  if (!handle) {
    char* bytes = new char[kPage];
    load(source, page, bytes);
    auto deleter = [](const rocksdb::Slice&, void* value) { delete[] static_cast<char*>(value); };
    // Only a strict capacity limit lets an insertion fail.
    if (!cache.Insert(key, bytes, kPage, deleter, &handle).ok()) std::abort();
  }
  uint64_t word;
  std::memcpy(&word, static_cast<char*>(cache.Value(handle)) + offset, sizeof word);
  cache.Release(handle);
  return word;
}
}
