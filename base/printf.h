/* Has the compiler check a format, whose arguments follow it or come as a va_list. */
#ifndef SN_BASE_PRINTF_H
#define SN_BASE_PRINTF_H

#define SN__PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define SN__VPRINTF(format_index) __attribute__((format(printf, format_index, 0)))

#endif
