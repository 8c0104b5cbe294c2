"""While it runs: does this action still hold, and has it been done already?"""
