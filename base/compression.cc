#include "base/compression.h"

#include <zstd.h>

#include <memory>

#include "base/check.h"

namespace berth {

std::string Compress(absl::string_view bytes) {
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                     ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, 1);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  std::string frame(ZSTD_compressBound(bytes.size()), '\0');
  const size_t size =
      ZSTD_compress2(context.get(), frame.data(), frame.size(), bytes.data(), bytes.size());
  BERTH_CHECK(!ZSTD_isError(size));
  return frame.substr(0, size);
}

absl::StatusOr<std::string> Decompress(absl::string_view frame, size_t max_bytes) {
  // A frame without a valid size gives a value above any limit.
  const auto size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size > max_bytes) return absl::DataLossError("its header is damaged");
  std::string bytes(size, '\0');
  const size_t result = ZSTD_decompress(bytes.data(), bytes.size(), frame.data(), frame.size());
  if (ZSTD_isError(result)) return absl::DataLossError(ZSTD_getErrorName(result));
  return bytes;
}

}  // namespace berth
