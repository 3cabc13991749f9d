# Formatters and linters. FILES narrows `format` and `tidy` to some files.

# `format` rewrites these, so an exported FILES does not count.
FILES = $(shell find . -path ./$(BUILD) -prune -o -name '.?*' -prune -o -type f -printf '%P\n' | sort)
C_FILES = $(filter %.c %.h %.hip %.cpp,$(FILES))
PYTHON_FILES = $(filter %.py,$(FILES))

.PHONY: lint format tidy

lint: setup
	clang-format-22 --dry-run -Werror $(C_FILES)
	$(PYTHON) -m ruff format --check -q .
	$(PYTHON) -m ruff check -q .
	$(PYTHON) -m mypy
	$(PYTHON) scripts/check_includes.py
	@$(SUBMAKE) all
	@$(MAKE) --no-print-directory tidy

tidy:
	@printf '%s\n' $(filter %.c,$(FILES)) | xargs -r -P $(JOBS) -I{} clang-tidy-22 --quiet {} -- $(LANGUAGE)

format:
	@$(if $(C_FILES),clang-format-22 -i $(C_FILES))
	@$(if $(PYTHON_FILES),$(PYTHON) -m ruff format -q $(PYTHON_FILES) && $(PYTHON) -m ruff check -q --fix $(PYTHON_FILES))
