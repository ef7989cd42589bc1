#include "store/keyring.h"

#include "common/file.h"
#include "common/log.h"
#include "common/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define VERSION_PREFIX "1:"

enum { KEY_SIZE = 32, NONCE_SIZE = 12, TAG_SIZE = 16, MOST_KEYS = 16 };

struct keyring {
    unsigned char keys[MOST_KEYS][KEY_SIZE];
    size_t count;
    char *path;
    struct stat loaded, refused; /* the file at the last good read, and at the last bad one */
    int lock;
    EVP_CIPHER *cipher; /* cached: the look-up costs more than sealing a document */
};

static char *hex_encode(const unsigned char *bytes, size_t size)
{
    char *text = xmalloc(2 * size + 1);

    OPENSSL_buf2hexstr_ex(text, 2 * size + 1, NULL, bytes, size, '\0');
    return text;
}

static bool hex_decode(const char *text, unsigned char *bytes, size_t size)
{
    return strlen(text) == 2 * size && OPENSSL_hexstr2buf_ex(bytes, size, NULL, text, '\0');
}

static char *sealed_text(const unsigned char *box, size_t size)
{
    char *text = xmalloc(sizeof VERSION_PREFIX + (size + 2) / 3 * 4);

    memcpy(text, VERSION_PREFIX, sizeof VERSION_PREFIX);
    EVP_EncodeBlock((unsigned char *)text + strlen(VERSION_PREFIX), box, (int)size);
    return text;
}

/* Decodes sealed text into `box`, which must be as long as the text. Returns the size, or 0. */
static size_t read_box(const char *text, unsigned char *box)
{
    if (!text_starts_with(text, VERSION_PREFIX))
        return 0;

    const char *digits = text + strlen(VERSION_PREFIX);
    size_t length = strlen(digits);
    int padded = EVP_DecodeBlock(box, (const unsigned char *)digits, (int)length);

    if (padded <= 0)
        return 0;

    size_t size = (size_t)padded - (digits[length - 1] == '=') - (digits[length - 2] == '=');
    /* OpenSSL accepts several spellings of the same bytes. Allow only ours. */
    AUTO_FREE char *canonical = sealed_text(box, size);

    return text_equal(canonical, text) ? size : 0;
}

/* Root may be changing the file of the daemon's user. */
static bool take_owner_and_mode(int file, const char *path)
{
    struct stat old;

    return stat(path, &old) != 0 ||
           (fchown(file, old.st_uid, old.st_gid) == 0 && fchmod(file, old.st_mode & 0777) == 0);
}

/* Writes a temporary file and renames it, so that a crash leaves the old keys or the new ones. */
static bool write_keys(const struct keyring *keyring, const char *path, struct error *error)
{
    AUTO_FREE char *temporary = xasprintf("%s.partial", path);

    unlink(temporary); /* a leftover from a crash may hold keys that have been dropped since */

    int file = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool written = file >= 0;

    for (size_t i = 0; written && i < keyring->count; i++) {
        AUTO_FREE char *digits = hex_encode(keyring->keys[i], KEY_SIZE);

        /* As `openssl rand -hex` writes them, so that people can compare their files. */
        for (char *digit = digits; *digit; digit++)
            *digit = (char)tolower(*digit);
        written = dprintf(file, "%s\n", digits) > 0;
    }
    written = written && take_owner_and_mode(file, path) && file_publish(file, temporary, path);
    if (!written) {
        error_set(error, ERROR_BLOCKED, "key_file", "cannot write the key file %s: %m", path);
        unlink(temporary);
    }
    if (file >= 0)
        close(file);
    return written;
}

bool keyring_generate(const char *path, struct error *error)
{
    struct keyring keyring = {.count = 1};

    arc4random_buf(keyring.keys[0], KEY_SIZE);
    return access(path, F_OK) == 0 || write_keys(&keyring, path, error);
}

struct keyring *keyring_load(const char *path, struct error *error)
{
    struct keyring *keyring = xmalloc(sizeof *keyring);

    *keyring = (struct keyring){.path = xstrdup(path), .lock = -1};
    keyring->cipher = must_allocate(EVP_CIPHER_fetch(NULL, "AES-256-GCM", NULL));
    stat(path, &keyring->loaded); /* before the read, so that no change goes unnoticed */

    AUTO_FREE char *text = file_read_text(path, error);
    bool valid = text;
    char *rest = text;

    for (char *line; valid && (line = strsep(&rest, "\n"));)
        if (*(line = text_trim(line)))
            valid = keyring->count < MOST_KEYS &&
                    hex_decode(line, keyring->keys[keyring->count++], KEY_SIZE);
    if (valid && keyring->count)
        return keyring;
    if (text) {
        error_set(error, ERROR_INVALID, "key_file", "%s is not a key file", path);
        error_hint(error,
                   "it must hold 1 to %d keys of 64 hex digits, one a line; if it is damaged, "
                   "restore it from its backup",
                   MOST_KEYS);
    } else {
        error_hint(error, "name the store's key file with --key-file, or its folder with "
                          "--data-dir; if it is damaged, restore it from its backup");
    }
    keyring_free(keyring);
    return NULL;
}

void keyring_free(struct keyring *keyring)
{
    if (!keyring)
        return;
    if (keyring->lock >= 0)
        close(keyring->lock);
    free(keyring->path);
    EVP_CIPHER_free(keyring->cipher);
    explicit_bzero(keyring, sizeof *keyring);
    free(keyring);
}

struct keyring *keyring_load_locked(const char *path, struct error *error)
{
    /* Follow a symlink so as to keep it. Lock the folder, since the file gets replaced. */
    AUTO_FREE char *real = realpath(path, NULL);
    AUTO_FREE char *folder = xstrdup(real);

    if (!real)
        return keyring_load(path, error);

    int lock = open(dirname(folder), O_RDONLY | O_CLOEXEC);
    struct keyring *keyring = NULL;

    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0)
        keyring = keyring_load(real, error);
    else if (errno == EWOULDBLOCK)
        error_set(error, ERROR_CONFLICT, "key_file", "another rekey is changing %s", path);
    else
        error_set(error, ERROR_BLOCKED, "key_file", "cannot lock the folder of %s: %m", path);
    if (keyring)
        keyring->lock = lock;
    else if (lock >= 0)
        close(lock);
    return keyring;
}

bool keyring_add_key(struct keyring *keyring, struct error *error)
{
    if (keyring->count == MOST_KEYS) {
        error_set(error, ERROR_BLOCKED, "key_file", "%s is full, with %d keys", keyring->path,
                  MOST_KEYS);
        return error_hint(error, "first run: syncd rekey --drop-old-keys");
    }
    memmove(keyring->keys[1], keyring->keys[0], keyring->count++ * KEY_SIZE);
    arc4random_buf(keyring->keys[0], KEY_SIZE);
    return write_keys(keyring, keyring->path, error);
}

bool keyring_drop_old_keys(struct keyring *keyring, struct error *error)
{
    keyring->count = 1;
    return write_keys(keyring, keyring->path, error);
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

bool keyring_is_stale(const struct keyring *keyring)
{
    struct stat now;

    return keyring->lock < 0 && stat(keyring->path, &now) == 0 && S_ISREG(now.st_mode) &&
           !is_same_file(&now, &keyring->loaded);
}

void keyring_refresh(struct keyring *keyring, const char *row, const char *sealed)
{
    struct error ignored;
    struct stat now;
    struct keyring *fresh = keyring_load(keyring->path, &ignored);
    AUTO_FREE char *proof = fresh ? keyring_open(fresh, row, sealed) : NULL;

    if (proof) {
        memcpy(keyring->keys, fresh->keys, sizeof keyring->keys);
        keyring->count = fresh->count;
        keyring->loaded = fresh->loaded;
        log_write(LOG_INFO, NULL, "took up the changed key file %s", keyring->path);
    } else if (stat(keyring->path, &now) == 0 && !is_same_file(&now, &keyring->refused)) {
        keyring->refused = now;
        log_write(LOG_WARN, NULL,
                  "the changed key file %s does not open the store, so the keys in memory stay in "
                  "use: fix it before the next start",
                  keyring->path);
    }
    keyring_free(fresh);
}

/* Encrypts or decrypts `size` bytes. `box` is the nonce, the ciphertext and the tag. */
static bool run_cipher(bool sealing, const struct keyring *keyring, size_t key, const char *row,
                       unsigned char *box, unsigned char *plain, size_t size)
{
    EVP_CIPHER_CTX *cipher = must_allocate(EVP_CIPHER_CTX_new());
    unsigned char *secret = box + NONCE_SIZE, *tag = secret + size;
    int length;
    bool done =
        EVP_CipherInit_ex(cipher, keyring->cipher, NULL, keyring->keys[key], box, sealing) &&
        EVP_CipherUpdate(cipher, NULL, &length, (const unsigned char *)row, (int)strlen(row)) &&
        EVP_CipherUpdate(cipher, sealing ? secret : plain, &length, sealing ? plain : secret,
                         (int)size) &&
        (sealing || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, TAG_SIZE, tag)) &&
        EVP_CipherFinal_ex(cipher, tag, &length) &&
        (!sealing || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, TAG_SIZE, tag));

    EVP_CIPHER_CTX_free(cipher);
    return done;
}

char *keyring_seal(const struct keyring *keyring, const char *row, const char *plain)
{
    size_t size = strlen(plain), box_size = NONCE_SIZE + size + TAG_SIZE;
    AUTO_FREE unsigned char *box = xmalloc(box_size);

    arc4random_buf(box, NONCE_SIZE);
    /* With a fixed cipher and key size, only a lack of memory can fail it. */
    must_allocate(run_cipher(true, keyring, 0, row, box, (unsigned char *)plain, size) ? box
                                                                                       : NULL);
    return sealed_text(box, box_size);
}

char *keyring_open(const struct keyring *keyring, const char *row, const char *sealed)
{
    AUTO_FREE unsigned char *box = xmalloc(strlen(sealed) + 1);
    size_t box_size = read_box(sealed, box);

    if (box_size < NONCE_SIZE + TAG_SIZE)
        return NULL;

    size_t size = box_size - NONCE_SIZE - TAG_SIZE;
    unsigned char *plain = xcalloc(size + 1, 1);

    for (size_t i = 0; i < keyring->count; i++)
        if (run_cipher(false, keyring, i, row, box, plain, size))
            return (char *)plain;
    free(plain);
    return NULL;
}
