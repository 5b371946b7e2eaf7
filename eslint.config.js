// tsc finds what is undefined or of the wrong type; these rules find the rest.
"use strict";

const RULES = [
    "array-callback-return", "eqeqeq", "for-direction", "no-cond-assign", "no-const-assign",
    "no-constant-binary-expression", "no-constant-condition", "no-debugger", "no-dupe-else-if",
    "no-dupe-keys", "no-duplicate-case", "no-empty", "no-eval", "no-fallthrough",
    "no-implied-eval", "no-loss-of-precision", "no-new-func", "no-redeclare", "no-self-assign",
    "no-self-compare", "no-sparse-arrays", "no-unreachable", "no-unsafe-finally",
    "no-unsafe-optional-chaining", "no-useless-assignment", "no-useless-escape", "no-var",
    "prefer-const", "use-isnan", "valid-typeof",
];
const AS_MARKUP = "Text from a target must stay text: use textContent or append().";

module.exports = [{
    languageOptions: {ecmaVersion: 2022, sourceType: "script"},
    rules: {
        ...Object.fromEntries(RULES.map(rule => [rule, "error"])),
        // The page's scripts share their top level.
        "no-unused-vars": ["error", {vars: "local"}],
        "no-restricted-properties": [
            "error",
            ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map(
                property => ({property, message: AS_MARKUP})),
        ],
    },
}];
