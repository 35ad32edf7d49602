#include "support/text.h"

#include <gtest/gtest.h>

#include "support/suggest.h"

namespace einforge {
namespace {

using namespace std::string_view_literals;

TEST(Text, DropsTheMarkAndUnifiesLineEndings) {
  EXPECT_EQ(decode_text("\xEF\xBB\xBFx\r\ny\rz\n"), "x\ny\nz\n");
}

TEST(Text, ReadsUtf16InEitherOrder) {
  EXPECT_EQ(decode_text("\xFF\xFEx\0\xF6\0\r\0\n\0\x3D\xD8\x00\xDE"sv), "xö\n😀");
  EXPECT_EQ(decode_text("\xFE\xFF\0x\x20\xAC"sv), "x€");
}

TEST(Text, ReplacesWhatCannotBeDecoded) {
  for (const std::string_view bytes : {"\x80"sv, "\xC0\x80"sv, "\xE2\x82"sv, "\xED\xA0\x80"sv,
                                       "\xF7\xBF\xBF\xBF"sv, "\xFF\xFE\x00\xD8"sv, "\xFF\xFEx"sv}) {
    EXPECT_EQ(decode_text(bytes), "\uFFFD");
  }
  EXPECT_EQ(decode_text("\xE9t"), "\uFFFDt");
}

TEST(Suggest, OffersOnlyWhatIsClose) {
  const std::vector<std::string> names{"short", "long", "weights"};
  EXPECT_EQ(did_you_mean("lnog", names), "; did you mean 'long'?");
  EXPECT_EQ(did_you_mean("Weight", names), "; did you mean 'weights'?");
  EXPECT_EQ(did_you_mean("bias", names), "");
  EXPECT_EQ(did_you_mean("x", {"y"}), "");
}

}  // namespace
}  // namespace einforge
