# cmake -DFOLDER=DIR -DFILES=A;B -DOUTPUT=FILE -P Embed.cmake: defines ConsoleAssets() as the
# contents of these files in FOLDER.

foreach(file ${FILES})
  file(READ ${FOLDER}/${file} hex HEX)
  string(LENGTH "${hex}" digits)
  math(EXPR size "${digits} / 2")
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND entries "      {\"${file}\", {\"${escaped}\", ${size}}},\n")
endforeach()

file(WRITE ${OUTPUT} "#include \"server/wires/console/assets.h\"

std::span<const berth::Asset> berth::ConsoleAssets() {
  static constexpr Asset kAssets[] = {
${entries}  };
  return kAssets;
}
")
