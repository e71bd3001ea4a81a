/* Windows has this library, and cryptography imports it, but Wine 8.0 lacks it. */

__declspec(dllimport) unsigned char SystemFunction036(void *buffer, unsigned long size);

__declspec(dllexport) int ProcessPrng(void *buffer, unsigned long long size) {
    return SystemFunction036(buffer, size); /* which is RtlGenRandom */
}
