/* An XML outliner. It streams standard input through the parser and prints a line for each event. */
#include <stdio.h>

#include "expat.h"

#define CHUNK_BYTES 100

static const char *or_dash(const char *text) { return text != NULL ? text : "-"; }

static void on_start(void *parser, const char *name, const char **attributes) {
    printf("%lu: <%s>\n", XML_GetCurrentLineNumber(parser), name);
    for (; attributes[0] != NULL; attributes += 2)
        printf("attribute %s=%s\n", attributes[0], attributes[1]);
}

static void on_end(void *parser, const char *name) {
    printf("%lu: </%s>\n", XML_GetCurrentLineNumber(parser), name);
}

static void on_text(void *parser, const char *text, int length) {
    (void)parser;
    fwrite(text, 1, (size_t)length, stdout);
}

static void on_comment(void *parser, const char *text) {
    (void)parser;
    printf("comment %s\n", text);
}

static void on_instruction(void *parser, const char *target, const char *data) {
    (void)parser;
    printf("instruction %s %s\n", target, data);
}

static void on_namespace(void *parser, const char *prefix, const char *uri) {
    (void)parser;
    printf("namespace %s %s\n", or_dash(prefix), or_dash(uri));
}

static void on_doctype(void *parser, const char *name, const char *system, const char *public, int subset) {
    (void)parser;
    printf("doctype %s %s %s %d\n", name, or_dash(system), or_dash(public), subset);
}

static void print_model(const XML_Content *model) {
    printf("(%s", or_dash(model->name));
    for (unsigned i = 0; i < model->numchildren; i++)
        print_model(&model->children[i]);
    putchar(')');
}

static void on_element_type(void *parser, const char *name, XML_Content *model) {
    printf("element %s ", name);
    print_model(model);
    putchar('\n');
    XML_FreeContentModel(parser, model);
}

int main(void) {
    XML_Parser parser = XML_ParserCreateNS(NULL, '|');
    if (parser == NULL)
        return 2;
    /* A fixed salt makes every run on one input take the same path. */
    XML_SetHashSalt(parser, 1);
    XML_UseParserAsHandlerArg(parser);
    XML_SetParamEntityParsing(parser, XML_PARAM_ENTITY_PARSING_ALWAYS);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetCharacterDataHandler(parser, on_text);
    XML_SetCommentHandler(parser, on_comment);
    XML_SetProcessingInstructionHandler(parser, on_instruction);
    XML_SetStartNamespaceDeclHandler(parser, on_namespace);
    XML_SetStartDoctypeDeclHandler(parser, on_doctype);
    XML_SetElementDeclHandler(parser, on_element_type);

    int status = 0;
    for (int is_last = 0; !is_last && status == 0;) {
        char chunk[CHUNK_BYTES];
        size_t length = fread(chunk, 1, sizeof chunk, stdin);
        is_last = length < sizeof chunk;
        if (XML_Parse(parser, chunk, (int)length, is_last) == XML_STATUS_ERROR) {
            printf("%lu: %s\n", XML_GetCurrentLineNumber(parser), XML_ErrorString(XML_GetErrorCode(parser)));
            status = 1;
        }
    }
    XML_ParserFree(parser);
    return status;
}
