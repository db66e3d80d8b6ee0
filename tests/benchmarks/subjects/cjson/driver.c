/* A JSON tool. It prints the document on standard input, after applying a second value if one follows:
 * a string is a pointer to look up, an array is a patch, and an object is merged in. */
#include <stdio.h>
#include <stdlib.h>

#include "cJSON.h"

/* The package's sources have these, but its installed headers, which the linter reads, do not. */
cJSON *cJSONUtils_GetPointer(cJSON *document, const char *pointer);
char *cJSONUtils_FindPointerFromObjectTo(const cJSON *document, const cJSON *target);
cJSON *cJSONUtils_GeneratePatchesCaseSensitive(cJSON *before, cJSON *after);
int cJSONUtils_ApplyPatchesCaseSensitive(cJSON *document, const cJSON *patches);
cJSON *cJSONUtils_MergePatch(cJSON *document, const cJSON *patch);

#define MAX_INPUT 4096

static char *read_input(void) {
    char *text = malloc(MAX_INPUT + 1);
    if (text == NULL)
        exit(2);
    size_t length = fread(text, 1, MAX_INPUT, stdin);
    text[length] = '\0';
    char *fitted = realloc(text, length + 1);
    return fitted != NULL ? fitted : text;
}

static void show(char *text) {
    puts(text != NULL ? text : "nothing");
    cJSON_free(text);
}

static void show_changes(cJSON *before, cJSON *after) {
    if (cJSON_Compare(before, after, 1)) {
        puts("unchanged");
        return;
    }
    cJSON *patch = cJSONUtils_GeneratePatchesCaseSensitive(before, after);
    show(cJSON_PrintUnformatted(patch));
    cJSON_Delete(patch);
}

static cJSON *apply(cJSON *document, const cJSON *request) {
    if (cJSON_IsString(request)) {
        const cJSON *found = cJSONUtils_GetPointer(document, request->valuestring);
        show(cJSON_PrintUnformatted(found));
        show(cJSONUtils_FindPointerFromObjectTo(document, found));
        return document;
    }
    cJSON *before = cJSON_Duplicate(document, 1);
    if (cJSON_IsArray(request))
        printf("status %d\n", cJSONUtils_ApplyPatchesCaseSensitive(document, request));
    else
        document = cJSONUtils_MergePatch(document, request);
    show_changes(before, document);
    cJSON_Delete(before);
    return document;
}

int main(void) {
    char *text = read_input();
    const char *rest = NULL;

    /* Minifying removes comments, which the parser does not take. */
    cJSON_Minify(text);
    cJSON *document = cJSON_ParseWithOpts(text, &rest, 0);
    if (document == NULL) {
        printf("syntax error at byte %td\n", rest - text);
        free(text);
        return 1;
    }
    cJSON *request = cJSON_Parse(rest);
    if (request != NULL)
        document = apply(document, request);
    show(cJSON_Print(document));
    cJSON_Delete(request);
    cJSON_Delete(document);
    free(text);
    return 0;
}
