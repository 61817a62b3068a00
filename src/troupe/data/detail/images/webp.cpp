#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>

#include "troupe/core/error.hpp"
#include "troupe/data/detail/images/picture.hpp"

namespace troupe::detail {
namespace {

/// A still image is an animation of one frame.
struct WebpFile {
  std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> chunks{nullptr, WebPDemuxDelete};
  WebPIterator first_frame{};
  PictureHeader header;

  explicit WebpFile(std::string_view file) {
    const WebPData data{reinterpret_cast<const std::uint8_t*>(file.data()), file.size()};
    WebPDemuxState state = WEBP_DEMUX_PARSE_ERROR;
    chunks.reset(WebPDemuxPartial(&data, &state));
    if (state == WEBP_DEMUX_PARSING_HEADER || state == WEBP_DEMUX_PARSED_HEADER) {
      throw InputError("is cut off: its WebP data does not end");
    }
    if (!chunks || WebPDemuxGetFrame(chunks.get(), 1, &first_frame) == 0 || first_frame.complete == 0) {
      throw InputError("is damaged: its WebP chunks do not fit together");
    }
    header.width = static_cast<int>(WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_WIDTH));
    header.height = static_cast<int>(WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_HEIGHT));
    limit_pixels(header.width, header.height);
    header.transparent =
        first_frame.has_alpha != 0 || first_frame.width < header.width || first_frame.height < header.height;
    if (WebPChunkIterator found; WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &found) != 0) {
      const std::string_view exif(reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size);
      header.orientation = exif_orientation(exif.size() >= 6 && exif.starts_with("Exif") ? exif.substr(6) : exif);
    }
  }
};

PictureHeader webp_header(std::string_view file) { return WebpFile(file).header; }

Pixels decode_webp(std::string_view file, Box box, Canvas& canvas) {
  const WebpFile webp(file);
  const WebPIterator& frame = webp.first_frame;
  const Pixels all = canvas.clear_pixels(webp.header.width, webp.header.height);
  std::uint8_t* const corner = all.at(frame.x_offset, frame.y_offset);  // The demuxer has checked that the frame fits.
  if (WebPDecodeRGBAInto(frame.fragment.bytes, frame.fragment.size, corner, all.row(all.height) - corner,
                         static_cast<int>(all.stride)) == nullptr) {
    throw InputError("is damaged: its WebP data does not decode");
  }
  return all.part(box);
}

}  // namespace

const Codec webp_codec{.header = webp_header, .decode = decode_webp};

}  // namespace troupe::detail
