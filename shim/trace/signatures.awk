# Reads preprocessed C and writes a row for each HIP and HSA prototype, followed by one for each of its parameters:
#
#     hipError_t hipMalloc(void **ptr, size_t size);
#     FUNCTION(hipMalloc, HIP_ERROR) PARAMETER(ptr, NEW_POINTER) PARAMETER(size, VALUE(size_t))

function trim(text) {
    gsub(/^ +| +$/, "", text)
    return text
}

function kind(type) {
    if (type ~ /^const char ?\*$/) return "STRING"
    if (type ~ /[*([]/) return "POINTER"
    if (type == "void") return "NOTHING"
    if (type == "hipError_t") return "HIP_ERROR"
    if (type == "hsa_status_t") return "HSA_STATUS"
    return "VALUE(" type ")"
}

function parameter(text, first,    name, type) {
    if (match(text, /\( ?\* ?[A-Za-z_0-9]+/)) {
        name = substr(text, RSTART, RLENGTH)
        gsub(/[(* ]/, "", name)
        return " PARAMETER(" name ", POINTER)"
    }
    if (sub(/ ?\[.*/, "", text)) text = "*" text
    name = match(text, /[ *][A-Za-z_][A-Za-z_0-9]*$/) ? substr(text, RSTART + 1) : ""
    type = trim(substr(text, 1, length(text) - length(name)))
    return " PARAMETER(" name ", " (first && type ~ /^void ?\* ?\*$/ ? "NEW_POINTER" : kind(type)) ")"
}

function parameters(list,    rows, depth, start, at, letter) {
    if (list == "" || list == "void") return ""
    list = list ","
    for (at = start = 1; at <= length(list); at++) {
        letter = substr(list, at, 1)
        depth += (letter == "(") - (letter == ")")
        if (letter == "," && !depth) {
            rows = rows parameter(trim(substr(list, start, at - start)), start == 1)
            start = at + 1
        }
    }
    return rows
}

BEGIN { RS = ";" }

{
    gsub(/(^|\n) *#[^\n]*/, " ")
    gsub(/[ \t\n]+/, " ")
    sub(/.*[{}]/, "")
    sub(/ newer_/, " ")
    gsub(/__attribute__ ?\(\(([^()]|\(([^()]|\([^()]*\))*\))*\)\)|extern /, "")
    if (/typedef|static|return |\.\.\./ || !match($0, /[ *](__hip|hip|hsa_)[A-Za-z_0-9]* ?\(.*\) *$/)) next
    result = trim(substr($0, 1, RSTART))
    call = trim(substr($0, RSTART + 1))
    name = trim(substr(call, 1, index(call, "(") - 1))
    if (result == "" || result ~ /[(=]/ || seen[name]++) next
    list = substr(call, index(call, "(") + 1)
    print "FUNCTION(" name ", " kind(result) ")" parameters(trim(substr(list, 1, length(list) - 1)))
}
