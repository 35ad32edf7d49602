// A mock of NCCL for the mock driver, whose memory is the host's. Ranks exchange files.

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

// The driver's memory can be reached only through it.
extern "C" int cuMemcpyDtoDAsync_v2(void* to, const void* from, size_t bytes, void* stream);

namespace {

int move(void* to, const void* from, size_t bytes) {
  return cuMemcpyDtoDAsync_v2(to, from, bytes, nullptr);
}

constexpr int kUint8 = 1, kFloat32 = 7, kSum = 0, kMax = 2, kInvalid = 4;

struct Id {
  char folder[128];
};

struct Communicator {
  std::string folder;
  int rank, size, step = 0;

  /// Every rank's bytes, one after another.
  std::string exchange(const void* data, size_t bytes) {
    const std::string prefix = folder + "/nccl-" + std::to_string(step++) + "-";
    const std::string own = prefix + std::to_string(rank);
    std::string sent(bytes, '\0');
    move(sent.data(), data, bytes);
    std::ofstream(own + "~") << sent;
    std::filesystem::rename(own + "~", own);
    std::string all(bytes * size, '\0');
    for (int other = 0; other < size; ++other) {
      while (!std::filesystem::exists(prefix + std::to_string(other))) std::this_thread::yield();
      std::ifstream(prefix + std::to_string(other)).read(all.data() + (other * bytes), bytes);
    }
    return all;
  }

  int reduce(const void* from, float* to, size_t total, size_t first, size_t count, int type,
             int op) {
    if (type != kFloat32 || (op != kSum && op != kMax)) return kInvalid;
    std::vector<float> all(total * size);
    std::memcpy(all.data(), exchange(from, total * sizeof(float)).data(),
                all.size() * sizeof(float));
    float* own = all.data() + first;
    for (int other = 1; other < size; ++other) {
      for (size_t i = 0; i < count; ++i) {
        const float next = all[(other * total) + first + i];
        own[i] = op == kSum ? own[i] + next : std::max(own[i], next);
      }
    }
    return move(to, own, count * sizeof(float));
  }
};

}  // namespace

extern "C" {

const char* ncclGetErrorString(int) { return "invalid argument"; }

int ncclGetUniqueId(Id* id) {
  std::strncpy(id->folder, std::getenv("MOCK_FOLDER"), sizeof id->folder - 1);
  return 0;
}

int ncclCommInitRank(Communicator** made, int size, Id id, int rank) {
  *made = new Communicator{id.folder, rank, size};
  return id.folder[0] == '/' ? 0 : kInvalid;
}

int ncclAllReduce(const void* from, float* to, size_t count, int type, int op, Communicator* all,
                  void*) {
  return all->reduce(from, to, count, 0, count, type, op);
}

int ncclReduceScatter(const void* from, float* to, size_t count, int type, int op,
                      Communicator* all, void*) {
  return all->reduce(from, to, count * all->size, count * all->rank, count, type, op);
}

int ncclAllGather(const void* from, char* to, size_t count, int type, Communicator* all, void*) {
  move(to, all->exchange(from, count).data(), count * all->size);
  return type == kUint8 ? 0 : kInvalid;
}

int ncclBroadcast(const void* from, char* to, size_t count, int type, int root, Communicator* all,
                  void*) {
  move(to, all->exchange(from, count).data() + (count * root), count);
  return type == kUint8 ? 0 : kInvalid;
}
}
