#include "comm/mpi.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>
#include <vector>

#include "support/error.h"
#include "support/library.h"
#include "support/settings.h"

namespace einforge::comm {
namespace {

/// A pointer in Open MPI and an int in MPICH. Either is passed in one register, and an int is
/// written to its low half.
using Handle = intptr_t;

constexpr const char* kOpenMpi = "libmpi.so.40";
constexpr std::array kLibraries{kOpenMpi, "libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12"};

/// The files to try, or none where MPI is not in use.
std::vector<std::string> library_files(bool& is_launched) {
  const bool by_open_mpi = settings::variable("OMPI_COMM_WORLD_SIZE").has_value();
  const bool by_pmi = settings::variable("PMI_RANK").has_value();
  is_launched = by_open_mpi || by_pmi || settings::variable("PMIX_RANK");
  if (const auto chosen = settings::mpi_library()) return {*chosen};
  for (const char* file : kLibraries) {
    if (dlopen(file, RTLD_LAZY | RTLD_NOLOAD) != nullptr) return {file};
  }
  if (by_open_mpi) return {kOpenMpi};
  if (!is_launched) return {};
  return {kLibraries.begin() + (by_pmi ? 1 : 0), kLibraries.end()};
}

bool has_launched_others() {
  return settings::variable("OMPI_COMM_WORLD_SIZE").value_or("1") != "1" ||
         settings::variable("PMI_SIZE").value_or("1") != "1" ||
         settings::variable("PMIX_RANK").value_or("0") != "0";
}

}  // namespace

struct Mpi::Functions {
  explicit Functions(const std::vector<std::string>& files)
      : library(
            "MPI", files,
            "Install Open MPI (on Debian, openmpi-bin) or MPICH, or set EINFORGE_MPI_LIBRARY.") {
    library.bind(initialized, "MPI_Initialized");
    library.bind(finalized, "MPI_Finalized");
    library.bind(init, "MPI_Init_thread");
    library.bind(finalize, "MPI_Finalize");
    library.bind(error_string, "MPI_Error_string");
    library.bind(duplicate, "MPI_Comm_dup");
    library.bind(set_handler, "MPI_Comm_set_errhandler");
    library.bind(create_key, "MPI_Comm_create_keyval");
    library.bind(set_attribute, "MPI_Comm_set_attr");
    library.bind(rank, "MPI_Comm_rank");
    library.bind(size, "MPI_Comm_size");
    library.bind(probe, "MPI_Iprobe");
    library.bind(allgather, "MPI_Allgather");
    library.bind(alltoall, "MPI_Alltoall");
    library.bind(broadcast, "MPI_Bcast");
    library.bind(allreduce, "MPI_Allreduce");
    library.bind(reduce_scatter, "MPI_Reduce_scatter_block");
    if (const auto problem = library.obstacle()) throw Error(*problem);
  }

  /// By its symbol in Open MPI, and its value in MPICH.
  Handle constant(const char* symbol, Handle value) {
    if (!is_open_mpi) return value;
    void* address = nullptr;
    library.bind(address, symbol);
    // A program that is linked with MPI has its own copy, which the library uses too.
    if (void* copy = dlsym(RTLD_DEFAULT, symbol)) address = copy;
    return reinterpret_cast<Handle>(address);
  }

  void check(int status, std::string_view action) const {
    if (status == 0) return;
    std::array<char, 4096> text{};
    int length = 0;
    error_string(status, text.data(), &length);
    fail("MPI could not {}: {}", action, text.data());
  }

  [[nodiscard]] bool says(int (*question)(int*)) const {
    int answer = 0;
    check(question(&answer), "tell its state");
    return answer != 0;
  }

  [[nodiscard]] Handle type_of(DLDataType dtype) const {
    if (dtype.code == kDLFloat) return dtype.bits == 32 ? float32 : float64;
    return dtype.bits == 32 ? uint32 : uint64;  // Signed sums wrap to the same bits.
  }

  using Exchange = int(const void*, int, Handle, void*, int, Handle, Handle);
  using Reduce = int(const void*, void*, int, Handle, Handle, Handle);
  using Forget = int(Handle, int, void*, void*);

  Library library;
  int (*initialized)(int*) = nullptr;
  int (*finalized)(int*) = nullptr;
  int (*init)(int*, char***, int, int*) = nullptr;
  int (*finalize)() = nullptr;
  int (*error_string)(int, char*, int*) = nullptr;
  int (*duplicate)(Handle, Handle*) = nullptr;
  int (*set_handler)(Handle, Handle) = nullptr;
  int (*create_key)(void*, Forget*, int*, void*) = nullptr;
  int (*set_attribute)(Handle, int, void*) = nullptr;
  int (*rank)(Handle, int*) = nullptr;
  int (*size)(Handle, int*) = nullptr;
  int (*probe)(int, int, Handle, int*, void*) = nullptr;
  int (*broadcast)(void*, int, Handle, int, Handle) = nullptr;
  Exchange *allgather = nullptr, *alltoall = nullptr;
  Reduce *allreduce = nullptr, *reduce_scatter = nullptr;

  bool is_open_mpi = library.has("ompi_mpi_comm_world");
  Handle world = constant("ompi_mpi_comm_world", 0x44000000);
  Handle self = constant("ompi_mpi_comm_self", 0x44000001);
  Handle errors_return = constant("ompi_mpi_errors_return", 0x54000001);
  Handle sum = constant("ompi_mpi_op_sum", 0x58000003);
  Handle byte = constant("ompi_mpi_byte", 0x4c00010d);
  Handle float32 = constant("ompi_mpi_float", 0x4c00040a);
  Handle float64 = constant("ompi_mpi_double", 0x4c00080b);
  Handle uint32 = constant("ompi_mpi_uint32_t", 0x4c00043d);
  Handle uint64 = constant("ompi_mpi_uint64_t", 0x4c00083e);
  void* no_copy = reinterpret_cast<void*>(constant("OMPI_C_MPI_COMM_NULL_COPY_FN", 0));
  void* in_place = reinterpret_cast<void*>(Handle{is_open_mpi ? 1 : -1});
};

Mpi::~Mpi() = default;

std::unique_ptr<Mpi> Mpi::join(void (*on_finalize)()) {
  bool is_launched = false;
  const std::vector<std::string> files = library_files(is_launched);
  if (files.empty()) return nullptr;
  static const Functions& mpi = *new Functions(files);
  if (mpi.says(mpi.finalized)) fail("MPI has been finalised");
  if (!mpi.says(mpi.initialized)) {
    if (!is_launched) return nullptr;
    constexpr int kAnyThread = 3;  // MPI_THREAD_MULTIPLE, since other libraries may come to use it.
    int provided = 0;
    mpi.check(mpi.init(nullptr, nullptr, kAnyThread, &provided), "start");
    static const pid_t owner = getpid();
    std::atexit([] {
      if (getpid() == owner && !mpi.says(mpi.finalized)) mpi.finalize();
    });
  }
  std::unique_ptr<Mpi> joined(new Mpi);
  joined->mpi_ = &mpi;
  mpi.check(mpi.duplicate(mpi.world, &joined->comm_), "make a communicator");
  mpi.check(mpi.set_handler(joined->comm_, mpi.errors_return), "make a communicator");
  mpi.check(mpi.rank(joined->comm_, &joined->rank_), "tell the rank");
  mpi.check(mpi.size(joined->comm_, &joined->size_), "count the ranks");
  if (joined->size_ == 1 && has_launched_others()) {
    fail(
        "MPI sees one rank, but the launcher started more; set EINFORGE_MPI_LIBRARY to the "
        "launcher's own library");
  }
  // The standard's hook: finalising starts by deleting the attributes of MPI_COMM_SELF.
  const auto forget = [](Handle, int, void* callback, void*) {
    reinterpret_cast<void (*)()>(callback)();
    return 0;
  };
  int key = 0;
  mpi.check(mpi.create_key(mpi.no_copy, forget, &key, nullptr), "make a key");
  mpi.check(mpi.set_attribute(mpi.self, key, reinterpret_cast<void*>(on_finalize)), "set a key");
  return joined;
}

void Mpi::make_progress() const {
  int found = 0;
  std::array<int64_t, 8> status{};
  mpi_->check(mpi_->probe(rank_, 0, comm_, &found, status.data()), "make progress");
}

void Mpi::allgather(const void* from, void* to, int64_t bytes) const {
  const auto count = static_cast<int>(bytes);
  mpi_->check(mpi_->allgather(from, count, mpi_->byte, to, count, mpi_->byte, comm_), "gather");
}

void Mpi::alltoall(const void* from, void* to, int64_t bytes) const {
  const auto count = static_cast<int>(bytes);
  mpi_->check(mpi_->alltoall(from, count, mpi_->byte, to, count, mpi_->byte, comm_), "exchange");
}

void Mpi::broadcast(void* data, int64_t bytes, int root) const {
  mpi_->check(mpi_->broadcast(data, static_cast<int>(bytes), mpi_->byte, root, comm_), "broadcast");
}

bool Mpi::sums(DLDataType dtype) { return dtype.bits >= 32; }

void Mpi::allreduce_sum(const void* from, void* to, int64_t count, DLDataType dtype) const {
  mpi_->check(mpi_->allreduce(from == to ? mpi_->in_place : from, to, static_cast<int>(count),
                              mpi_->type_of(dtype), mpi_->sum, comm_),
              "sum");
}

void Mpi::reduce_scatter_sum(const void* from, void* to, int64_t count, DLDataType dtype) const {
  mpi_->check(mpi_->reduce_scatter(from, to, static_cast<int>(count), mpi_->type_of(dtype),
                                   mpi_->sum, comm_),
              "sum");
}

}  // namespace einforge::comm
