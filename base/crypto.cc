#include "base/crypto.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include <memory>

#include "absl/strings/escaping.h"
#include "base/check.h"

namespace berth {
namespace {

constexpr size_t kDigestBytes = 32;
constexpr size_t kNonceBytes = 12;
constexpr size_t kTagBytes = 16;

using Cipher = std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)>;

// OpenSSL treats a null pointer specially, and an empty view may hold one.
const unsigned char* In(absl::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.empty() ? "" : bytes.data());
}
unsigned char* Out(std::string& bytes) { return reinterpret_cast<unsigned char*>(bytes.data()); }
int Size(absl::string_view bytes) { return static_cast<int>(bytes.size()); }

// The algorithm is fetched once, because the look-up costs more than the digest of a request.
const EVP_MD* Sha256Algorithm() {
  static const EVP_MD* const algorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  return algorithm;
}

// Encrypts or decrypts `bytes` in place. The caller then gets or checks the authentication tag.
Cipher RunGcm(bool encrypt, absl::string_view key, absl::string_view nonce,
              absl::string_view context, std::string& bytes) {
  BERTH_CHECK(key.size() == kSealingKeyBytes);
  Cipher cipher(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
  int size = 0;
  BERTH_CHECK(EVP_CipherInit_ex(cipher.get(), EVP_aes_256_gcm(), nullptr, In(key), In(nonce),
                                encrypt) == 1);
  BERTH_CHECK(EVP_CipherUpdate(cipher.get(), nullptr, &size, In(context), Size(context)) == 1);
  BERTH_CHECK(EVP_CipherUpdate(cipher.get(), Out(bytes), &size, In(bytes), Size(bytes)) == 1);
  return cipher;
}

bool Finish(const Cipher& cipher) {
  unsigned char nothing[EVP_MAX_BLOCK_LENGTH];
  int size = 0;
  return EVP_CipherFinal_ex(cipher.get(), nothing, &size) == 1;
}

}  // namespace

std::string RandomBytes(size_t count) {
  std::string bytes(count, '\0');
  BERTH_CHECK(RAND_bytes(Out(bytes), Size(bytes)) == 1);
  return bytes;
}

std::string RandomText(size_t length) {
  constexpr absl::string_view kAlphabet =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
  std::string text;
  while (text.size() < length) {
    for (const char byte : RandomBytes(length - text.size())) {
      const size_t index = static_cast<unsigned char>(byte) % 64;
      if (index < kAlphabet.size()) text += kAlphabet[index];
    }
  }
  return text;
}

std::string Sha256(absl::string_view bytes) {
  std::string digest(kDigestBytes, '\0');
  BERTH_CHECK(
      EVP_Digest(In(bytes), bytes.size(), Out(digest), nullptr, Sha256Algorithm(), nullptr) == 1);
  return digest;
}

std::string Sha256Hex(absl::string_view bytes) { return absl::BytesToHexString(Sha256(bytes)); }

std::string HmacSha256(absl::string_view key, absl::string_view bytes) {
  std::string digest(kDigestBytes, '\0');
  BERTH_CHECK(HMAC(Sha256Algorithm(), In(key), Size(key), In(bytes), bytes.size(), Out(digest),
                   nullptr) != nullptr);
  return digest;
}

bool EqualInConstantTime(absl::string_view left, absl::string_view right) {
  return left.size() == right.size() && CRYPTO_memcmp(In(left), In(right), left.size()) == 0;
}

std::string Seal(absl::string_view key, absl::string_view context, absl::string_view plain) {
  const std::string nonce = RandomBytes(kNonceBytes);
  std::string bytes(plain);
  std::string tag(kTagBytes, '\0');
  const Cipher cipher = RunGcm(/*encrypt=*/true, key, nonce, context, bytes);
  BERTH_CHECK(Finish(cipher));
  BERTH_CHECK(EVP_CIPHER_CTX_ctrl(cipher.get(), EVP_CTRL_GCM_GET_TAG, Size(tag), Out(tag)) == 1);
  return nonce + tag + bytes;
}

std::optional<std::string> Unseal(absl::string_view key, absl::string_view context,
                                  absl::string_view sealed) {
  if (sealed.size() < kNonceBytes + kTagBytes) return std::nullopt;
  std::string tag(sealed.substr(kNonceBytes, kTagBytes));
  std::string bytes(sealed.substr(kNonceBytes + kTagBytes));
  const Cipher cipher =
      RunGcm(/*encrypt=*/false, key, sealed.substr(0, kNonceBytes), context, bytes);
  BERTH_CHECK(EVP_CIPHER_CTX_ctrl(cipher.get(), EVP_CTRL_GCM_SET_TAG, Size(tag), Out(tag)) == 1);
  if (!Finish(cipher)) return std::nullopt;
  return bytes;
}

}  // namespace berth
