# Each target sets up what it needs. uv is used from PATH, or else installed into .tools/.
UV := $(or $(shell command -v uv),.tools/bin/uv)
MAIN := $(UV) run --quiet
CREWAI := UV_PROJECT_ENVIRONMENT=.venv-crewai $(UV) run --quiet --no-group main --group crewai
MCP := UV_PROJECT_ENVIRONMENT=.venv-mcp $(UV) run --quiet --no-group main --group mcp
BENCHMARKS := console_scale log gate busy_resource startup langgraph_overhead openai_agents_overhead slow_link \
	rules lint analyze_run import_scaling diff_scale report_scale
NEEDS_CREWAI := tests/crewai_adapter tests/sdk/regress/run/test_app_conversations.py tests/conformance tests/release/test_surface.py
NEEDS_MCP := tests/mcp_package tests/release/test_surface.py
NODE_PACKAGES := tests/mcp_package/node/node_modules

# The tests start many processes, which would each compile the frameworks again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo console test test-slow node-packages mcp-conformance reference docs floors snapshots lint format bench faults kills fuzz picture dist check-dist

demo: | $(UV)
	$(MAIN) python examples/end_to_end.py

console: | $(UV)
	$(MAIN) python examples/console/main.py --open

test: | $(UV)
	$(CREWAI) pytest -q -n 2 $(NEEDS_CREWAI)
	$(MCP) pytest -q -n 2 $(NEEDS_MCP)
	$(MAIN) pytest -q -n 2 -m "not slow"

test-slow: | $(UV)
	$(MAIN) pytest -q -n 2 -m slow

reference: | $(UV)
	$(MAIN) --group docs python docs/write_reference.py

docs: | $(UV)
	$(MAIN) --group docs python docs/write_reference.py --check
	NO_MKDOCS_2_WARNING=1 $(MAIN) --group docs mkdocs build

# The MCP tests that need them skip until this has run.
node-packages: $(NODE_PACKAGES)

$(NODE_PACKAGES): tests/mcp_package/node/package.json
	npm install --prefix $(@D) --no-package-lock --ignore-scripts --no-audit --no-fund --loglevel error
	touch $@

mcp-conformance: $(NODE_PACKAGES) | $(UV)
	$(MCP) python tests/mcp_package/official_suite.py

floors: | $(UV)
	UV=$(UV) $(MAIN) python tests/release/floors.py $(FLOORS)

snapshots: | $(UV)
	UPDATE_SNAPSHOTS=1 $(MAIN) pytest -q tests/snapshots

lint: | $(UV)
	$(MAIN) ruff check .
	$(MAIN) ruff format --check .
	PYTHONPATH=packages/auditcore-crewai/src:packages/auditcore-mcp/src $(MAIN) lint-imports --no-logo
	$(MAIN) mypy packages/auditcore-sdk/src packages/auditcore-langgraph/src packages/auditcore-openai-agents/src \
		packages/auditcore-console/src action
	$(MCP) mypy --cache-dir .mypy_cache/mcp packages/auditcore-mcp/src
	$(CREWAI) mypy --cache-dir .mypy_cache/crewai packages/auditcore-crewai/src

format: | $(UV)
	$(MAIN) ruff check --fix-only .
	$(MAIN) ruff format .

bench: | $(UV)
	$(MAIN) --group bench pytest -q tests/sdk/fit -k pyod
	for name in $(BENCHMARKS); do \
		PYTHONPATH=tests $(MAIN) --group bench python tests/benchmarks/$$name.py || exit; \
	done
	PYTHONPATH=tests $(CREWAI) --group bench python tests/benchmarks/crewai_overhead.py
	PYTHONPATH=tests $(MCP) python tests/benchmarks/mcp_proxy.py

faults: | $(UV)
	PYTHONPATH=tests $(MAIN) python tests/benchmarks/faults.py

kills: | $(UV)
	PYTHONPATH=tests $(MAIN) python tests/benchmarks/kills.py

fuzz: | $(UV)
	PYTHONPATH=tests $(MAIN) python tests/benchmarks/fuzz_importers.py

picture: | $(UV)
	$(MAIN) python docs/render_report.py
	$(MAIN) python docs/render_console.py

dist: | $(UV)
	rm -rf dist
	for package in packages/*; do $(UV) build --quiet --out-dir dist $$package || exit; done

check-dist: dist
	UV=$(UV) $(MAIN) python tests/release/installs.py $(INSTALLS)

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
