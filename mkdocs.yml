site_name: auditcore
site_description: Stop an AI agent from acting on stale facts or paying twice, and show what it did.
strict: true
use_directory_urls: false
hooks: [docs/site_hooks.py]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey }
plugins: [search]
markdown_extensions:
  - tables
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } } # As on GitHub.
nav:
  - Start:
      - README.md
      - docs/tutorial.md
      - docs/concepts.md
      - docs/alternatives.md
      - CHANGELOG.md
  - Guides:
      - docs/guides/double-payment.md
      - docs/guides/approval.md
      - docs/guides/cap-spending.md
      - docs/guides/mcp-server.md
      - docs/guides/pull-request.md
      - docs/guides/incident.md
      - docs/guides/fleet.md
      - docs/guides/erase.md
      - docs/guides/evidence.md
  - Frameworks:
      - LangGraph: packages/auditcore-langgraph/README.md
      - CrewAI: packages/auditcore-crewai/README.md
      - OpenAI Agents: packages/auditcore-openai-agents/README.md
      - docs/adapters.md
  - Reference:
      - Look up: [docs/reference/python.md, docs/commands.md, docs/reference/flags.md, docs/reference/rule-file.md]
      - Guarding:
          [docs/gate.md, docs/rules.md, docs/learn.md, docs/reviews.md, docs/console.md, docs/mcp.md,
           docs/decisions.md, docs/lints.md, docs/promises.md]
      - Explaining:
          [docs/traces.md, docs/ranking.md, docs/live.md, docs/fit.md, docs/compare.md, docs/reports.md,
           docs/opentelemetry.md]
      - Testing: [docs/suites.md, docs/diffs.md]
      - Operating: [docs/storage.md, docs/operations.md, docs/notices.md, docs/evidence.md]
  - Appendix:
      - docs/performance.md
      - docs/format.md
      - docs/reading.md
      - docs/architecture.md
      - docs/migrating.md
      - CONTRIBUTING.md
      - SECURITY.md
