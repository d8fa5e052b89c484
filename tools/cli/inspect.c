/* sennet inspect. */
#include "cli.h"

static void print_ports(const char *title, const sn_model *model, port_getter port_at) {
  puts(title);
  for (size_t i = 0; port_at(model, i); i++) {
    printf("  %s: ", port_at(model, i)->name);
    print_port(stdout, port_at(model, i));
    putchar('\n');
  }
}

/* Keeps to one line, and keeps a file's control characters from the terminal. */
static void print_on_one_line(const char *string) {
  for (const unsigned char *at = (const unsigned char *)string; *at; at++) {
    if (*at == '\n')
      fputs("\\n", stdout);
    else if (*at < ' ')
      printf("\\x%02x", *at);
    else
      putchar(*at);
  }
}

static void print_text(const sn_model *model, const sn_model_info *info) {
  printf("Opset %d%s%s, with %zu bytes of weights\n", info->opset, info->producer[0] ? ", from " : "",
         info->producer, info->weight_bytes);
  print_ports("Inputs", model, sn_model_input);
  print_ports("Outputs", model, sn_model_output);
  if (info->metadata_count > 0) puts("Metadata");
  for (size_t i = 0; i < info->metadata_count; i++) {
    fputs("  ", stdout);
    print_on_one_line(info->metadata_keys[i]);
    fputs(": ", stdout);
    print_on_one_line(info->metadata_values[i]);
    putchar('\n');
  }
  puts("Operators");
  for (size_t i = 0; i < info->operator_count; i++)
    printf("  %6zu %s\n", info->operator_uses[i], info->operator_names[i]);
  puts(info->unsupported_count ? "Unsupported" : "Everything is supported.");
  for (size_t i = 0; i < info->unsupported_count; i++) printf("  %s\n", info->unsupported[i]);
}

static void print_json_ports(const char *key, const sn_model *model, port_getter port_at) {
  printf(", \"%s\": [", key);
  for (size_t i = 0; port_at(model, i); i++) {
    fputs(i ? ", {" : "{", stdout);
    print_json_port(port_at(model, i));
    putchar('}');
  }
  putchar(']');
}

/* The string that starts member or element `index`. */
static void print_json_item(size_t index, const char *string) {
  if (index > 0) fputs(", ", stdout);
  print_json_string(string);
}

static void print_json(const sn_model *model, const sn_model_info *info) {
  printf("{\"opset\": %d, \"weight_bytes\": %zu, \"producer\": ", info->opset, info->weight_bytes);
  print_json_string(info->producer);
  print_json_ports("inputs", model, sn_model_input);
  print_json_ports("outputs", model, sn_model_output);
  fputs(", \"metadata\": {", stdout);
  for (size_t i = 0; i < info->metadata_count; i++) {
    print_json_item(i, info->metadata_keys[i]);
    fputs(": ", stdout);
    print_json_string(info->metadata_values[i]);
  }
  fputs("}, \"operators\": {", stdout);
  for (size_t i = 0; i < info->operator_count; i++) {
    print_json_item(i, info->operator_names[i]);
    printf(": %zu", info->operator_uses[i]);
  }
  fputs("}, \"unsupported\": [", stdout);
  for (size_t i = 0; i < info->unsupported_count; i++) print_json_item(i, info->unsupported[i]);
  puts("]}");
}

bool inspect_verb(sn_runtime *runtime, const arguments *args, sn_error *error) {
  sn_model *model = sn_model_load(runtime, args->paths.items[0],
                                  SN_OPTIONS(sn_model_options, .allow_unsupported = true), error);
  if (!model) return false;
  (args->json ? print_json : print_text)(model, sn_model_get_info(model));
  sn_model_release(model);
  return true;
}
