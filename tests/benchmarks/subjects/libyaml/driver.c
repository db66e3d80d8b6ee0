/* A YAML formatter. It loads each document on standard input and writes it out again. */
#include <stdio.h>

#include <yaml.h>

#define LINE_WIDTH 40

static int reformat(yaml_parser_t *parser, yaml_emitter_t *emitter) {
    for (;;) {
        yaml_document_t document;
        if (!yaml_parser_load(parser, &document)) {
            printf("line %zu: %s\n", parser->problem_mark.line + 1, parser->problem);
            return 1;
        }
        int is_last = yaml_document_get_root_node(&document) == NULL;
        /* The emitter frees the document, and an empty one ends the stream. */
        if (!yaml_emitter_dump(emitter, &document)) {
            printf("cannot write: %s\n", emitter->problem);
            return 1;
        }
        if (is_last)
            return 0;
    }
}

int main(void) {
    yaml_parser_t parser;
    yaml_emitter_t emitter;

    if (!yaml_parser_initialize(&parser) || !yaml_emitter_initialize(&emitter))
        return 2;
    yaml_parser_set_input_file(&parser, stdin);
    yaml_emitter_set_output_file(&emitter, stdout);
    yaml_emitter_set_width(&emitter, LINE_WIDTH);
    int status = reformat(&parser, &emitter);
    yaml_emitter_delete(&emitter);
    yaml_parser_delete(&parser);
    return status;
}
