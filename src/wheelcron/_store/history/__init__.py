"""A store's history: packed blocks of runs, their index, and the parts that expire whole.

Runs lie in blocks of up to 96, in the order in which they ended. Up to 160 blocks make a leaf,
and leaves are joined under nodes, 32 at a time. Each leaf or node has a header, which gives its
children's times and outcomes, and pages, which say in which children an id or a tenant occurs.
All of these are rows of a part's table, and none changes once it is written. A read starts from
each part's roots, and goes down only where it will find something.
"""
