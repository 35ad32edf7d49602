// That each method of the C++ Schedule reaches its step. tests/python covers the steps themselves.

#include "einforge/schedule.h"

#include <gtest/gtest.h>

namespace einforge::tir {
namespace {

PrimFunc scaled_product() {
  return parse(R"(
@T.prim_func
def main(A: T.Buffer((8, 16), "float32"), B: T.Buffer((16, 12), "float32"),
         D: T.Buffer((8, 12), "float32")):
    H = T.alloc_buffer((8, 16))
    C = T.alloc_buffer((8, 12))
    for i, k in T.grid(8, 16):
        with T.block("H"):
            vi, vk = T.axis.remap("SS", [i, k])
            H[vi, vk] = A[vi, vk] * 0.5
    for i, j, k in T.grid(8, 12, 16):
        with T.block("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = 0.0
            C[vi, vj] = C[vi, vj] + H[vi, vk] * B[vk, vj]
    for i, j in T.grid(8, 12):
        with T.block("D"):
            vi, vj = T.axis.remap("SS", [i, j])
            D[vi, vj] = C[vi, vj] * 3.0
)");
}

bool shows(const Schedule& schedule, std::string_view text) {
  return schedule.func().script().find(text) != std::string::npos;
}

TEST(Schedule, AnswersQueries) {
  Schedule sch(IRModule({{"one", scaled_product()}, {"two", scaled_product()}}));
  sch.work_on("two");
  const BlockRV product = sch.get_block("C", "two");
  EXPECT_EQ(sch.name(sch.get_producers(product).at(0)), "H");
  EXPECT_EQ(sch.name(sch.get_consumers("C").at(0)), "D");
  EXPECT_EQ(sch.get_child_blocks("root").size(), 3U);
  EXPECT_EQ(sch.name(sch.get_output_blocks("root").at(0)), "D");
  EXPECT_EQ(sch.extent(sch.get_loops(product).at(2)), 16);
  EXPECT_EQ(sch.mod().functions().size(), 2U);
}

TEST(Schedule, TakesStepsAndReplaysThem) {
  Schedule sch(scaled_product(), {.seed = 3, .verify = true});
  const std::vector<LoopRV> loops = sch.get_loops("C");
  const auto rows = sch.split(loops[0], sch.sample_perfect_tile(loops[0], 2, 4, {{4, 2}}));
  const ExprRV width = sch.sample_categorical({4, 8}, {0.5, 0.5}, 0);
  const auto columns = sch.split(loops[1], {std::nullopt, width});
  sch.reorder({rows[0], columns[0], loops[2], rows[1], columns[1]});
  const LoopRV tiles = sch.fuse({rows[0], columns[0]});
  sch.compute_inline("H");
  sch.compute_at(sch.cache_read("C", "B", "local"), tiles);
  sch.reverse_compute_at("D", tiles);
  sch.set_scope("C", 0, "local");
  sch.parallel(tiles);
  sch.unroll(rows[1]);
  sch.vectorize(columns[1]);
  EXPECT_EQ(sch.name(sch.decompose_reduction("C", loops[2])), "C_init");
  sch.annotate(tiles, "width", width);
  sch.annotate(tiles, "note", "text");
  EXPECT_TRUE(shows(sch, R"("note": "text")"));
  sch.unannotate(tiles, "note");
  EXPECT_EQ(sch.get(width), 4);
  EXPECT_EQ(sch.extent(tiles), 12);
  for (const char* text : {"T.parallel(12", "T.unroll(2", "T.vectorized(4", R"("width": 4)"}) {
    EXPECT_TRUE(shows(sch, text)) << text;
  }

  const Trace trace = Trace::from_json(sch.trace().as_json());
  Schedule again(scaled_product());
  trace.apply_to_schedule(again);
  EXPECT_TRUE(structural_equal(again.func(), sch.func()));
  EXPECT_EQ(trace.get_decision(1), Decision(std::vector<int64_t>{4, 2}));
  EXPECT_EQ(trace.get_decision(0), std::nullopt);
  Schedule wider(scaled_product());
  trace.with_decision(3, 1).apply_to_schedule(wider);
  EXPECT_TRUE(shows(wider, "T.vectorized(8"));
}

TEST(Schedule, TakesTheOtherSteps) {
  Schedule sch(scaled_product(), {.verify = true});
  sch.pad_einsum("C", {1, 8, 1});
  EXPECT_EQ(sch.extent(sch.get_loops("C")[1]), 16);
  sch.reverse_compute_inline(sch.cache_write("D", 0, "local"));
  EXPECT_FALSE(shows(sch, "D_local"));
  sch.transform_layout("H", "H", "lambda i, k: (k, i)");
  sch.storage_align("H", 0, 0, 8, 1);
  EXPECT_TRUE(shows(sch, "(16, 8)") && shows(sch, "buffer_dim_align"));
  EXPECT_EQ(sch.name(sch.rfactor(sch.split(sch.get_loops("C")[2], {4, 4})[1], 0)), "C_rf");
  sch.bind(sch.add_unit_loop(sch.blockize(sch.get_loops("H")[1])), "blockIdx.x");
  EXPECT_TRUE(shows(sch, "H_o") && shows(sch, "blockIdx.x"));
  EXPECT_THROW(sch.tensorize("D", "no such intrinsic"), ScheduleError);
}

TEST(Schedule, ChangesNothingWhenItRefuses) {
  Schedule sch(scaled_product());
  const std::vector<LoopRV> loops = sch.get_loops("C");
  EXPECT_THROW(sch.parallel(loops[2]), ScheduleError);
  EXPECT_THROW(sch.unroll(LoopRV{}), ScheduleError);
  EXPECT_THROW(sch.get_loops(BlockRV{loops[0].id}), ScheduleError);
  EXPECT_THROW(tune(sch, 1), Error);
  Schedule(sch).unroll(loops[0]);
  EXPECT_EQ(sch.trace().size(), 1U);
  EXPECT_TRUE(structural_equal(sch.func(), scaled_product()));
}

}  // namespace
}  // namespace einforge::tir
