import re

# What browser-use puts into its prompts that is another in every run.
MASKS = (
    r"data:image/\w+;base64,[\w+/=]+",  # a screenshot may catch the caret
    r"127\.0\.0\.1:\d+",
    r"(Current tab:|Tab) [0-9A-F]{4}",
    r"Today:[\d-]+",
    r"current date/time is [\d :-]+UTC",
)


def pytest_s1a_normalize_request(scenario, body):
    return re.sub("|".join(MASKS), "MASKED", body)
