"""Edge lists as people and programs save them, and METIS graphs."""

import gzip

import numpy as np
import pytest

import tulle


def read(tmp_path, text, name="a", **options):
    (tmp_path / name).write_bytes(text.encode())
    return tulle.read(tmp_path / name, **options)


@pytest.mark.parametrize(
    "text",
    [
        "0 2\n2 1\n",
        "# Nodes: 3 Edges: 2\r\n# FromNodeId\tToNodeId\r\n0\t2\r\n\r\n# note\r\n2 1",
        "\ufeffsource,target\n0, 2\n,\n2,1,\n",
        '"from node";"to node"\r"0";"2"\r2;1\r',
        "from node\tto node\n0\t2\n2\t1\n",
        "sep=;\n0;2\n2.0;1e0\n",
        ",src,dst\n0,0,2\n1,2,1\n",
        'Id,Source,Target,Label\n7,0,2,"a, ""b"""\n8,2,1,\n',
        "0 2 % first\n2 1 # 2024\n",
        "target,source\n2,0\n1,2\n",
        "j;i\n2;0\n1;2\n",
        "v,w\n0,2\n2,1\n",
        "cited,source\n2,0\n1,2\n",
        "to_station,from_station\n2,0\n1,2\n",
        "# ToNodeId\tFromNodeId\n# Nodes: 3 Edges: 2\n2\t0\n1\t2\n",
        "# columns: dst, src\n2 0\n1 2\n",
        "src,dst,timestamp\n0,2,1082040961\n2,1,1082040999\n",
        "# src dst unixts\n0 2 1082040961\n2 1 1082040999\n",
        "source,kind,target\n0,friend,2\n2,,1\n",
        "Source,Target,Type\n0,2,Directed\n2,1,Directed\n",
        "Friendships, spring term\n\nsource,target\n0,2\n2,1\n",
        'Week 3 of 2024\nRows:,2\n12" screens,\n,\ntarget,source\n2,0\n1,2\n',
        "Flights from Oslo to Rome\n\n0 2\n2 1\n",
        "Ratings 2024\nuser,item\n0,2\n2,1\n",
        "# Directed graph (each unordered pair is saved once): undirected.txt\n0 2\n2 1\n",
        "# This is not an undirected graph\n0 2\n2 1\n",
        "ToNodeId\t# FromNodeId\n2\t0\n1\t2\n",
        "# undirected=0 weighted=0\n0 2\n2 1\n",
        "# undirected: false\n0 2\n2 1\n",
        "% asym unweighted\n% 2 3 3\n0 2\n2 1\n",
    ],
)
def test_reads_an_edge_list_as_listed(tmp_path, text):
    found = read(tmp_path, text)
    assert found.toarray().tolist() == [[0, 0, 1], [0, 0, 0], [0, 1, 0]]
    assert found.dtype == "float32"


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("0 1 2.5\n1 0 -1\n0 1 1D0\n", None),
        ("weight,u,v\n3.5,0,1\n-1,1,0\n", None),
        ("user,item,time,rating\n0,1,99,3.5\n1,0,98,-1\n", (0, 1, 3)),
        ("1 0 3.5 7\n0 1 -1 7\n", (1, 0, 2)),
        ("source,target,权重\n0,1,3.5\n1,0,-1\n", None),
        ("i,j,β\n1,0,-1\n0,1,3.5\n", None),
        ("i,j,€\n0,1,3.5\n1,0,-1\n", None),
        ("i,j,# of calls\n0,1,3.5\n1,0,-1\n", None),
        ("i,j,,note\n0,1,3.5,a\n1,0,-1,b\n", None),
        ("rating,user,item\n3.5,0,1\n-1,1,0\n", None),
        ("col,row,value\n1,0,3.5\n0,1,-1\n", None),
        ("target,source,weight\n0,1,3.5\n1,0,-1\n", (0, 1, 2)),
        ("row,source,target,weight,year\n5,0,1,3.5,1999\n6,1,0,-1,2001\n", None),
        ("user,item,rating,timestamp\n0,1,3.5,99\n1,0,-1,98\n", None),
        ("# Timestamp: 2024-05-01\n# Created by hand\n0 1\t3.5\n1 0\t-1 % a note\n", None),
        ("% asym signed\n0 1 3.5 1082040961\n1 0 -1 1082040999\n", None),
    ],
)
def test_reads_weights(tmp_path, text, columns):
    assert read(tmp_path, text, columns=columns).toarray().tolist() == [[0, 3.5], [-1, 0]]


def test_takes_a_count_of_undirected_edges(tmp_path):
    assert read(tmp_path, "# Nodes: 2 Edges: 2\n0 1\n1 0\n1 1\n").nnz == 3


@pytest.mark.parametrize(
    "note",
    [
        "# Undirected graph: a.txt",
        "% sym weighted",
        "# The network is undirected.",
        "# directed: false",
        "# symmetric",
        "u v w\n# Undirected, 0-based",
        "Roads (undirected)\n",
    ],
)
@pytest.mark.parametrize(
    "edges",
    [
        "0 1 2\n1 2 3\n2 2 4",
        "1 0 2\n1 2 3\n2 2 4",
        "0 1 2\n1 0 2\n1 2 3\n2 2 4\n2 1 3",
        "0 1 2\n1 0 2\n2 1 3\n2 2 4",
    ],
    ids=["upper", "either way", "both ways", "some both ways"],
)
def test_an_undirected_edge_goes_both_ways_once(tmp_path, note, edges):
    assert read(tmp_path, f"{note}\n{edges}").toarray().tolist() == [
        [0, 2, 0],
        [2, 0, 3],
        [0, 3, 4],
    ]


@pytest.mark.parametrize(
    ("text", "weight"),
    [
        ("Source,Target,Type,Id,Weight\n1,0,Undirected,0,2.5\n", 2.5),
        ("# Undirected\n0 1\n0 1\n", 2),
        ("% sym positive\n0 1\n1 0\n0 1\n", 3),
        ("# An undirected graph, as directed pairs\n0 1\n1 0\n", 1),
    ],
)
def test_weights_of_undirected_edges(tmp_path, text, weight):
    assert read(tmp_path, text).toarray().tolist() == [[0, weight], [weight, 0]]


def test_mirrors_a_random_graph(tmp_path):
    random = np.random.default_rng(0)
    listed = random.random((200, 200)) < 0.2
    edges = "".join(f"{i} {j}\n" for i, j in random.permutation(np.argwhere(listed)))
    np.testing.assert_array_equal(
        read(tmp_path, "# Undirected\n" + edges).toarray(), listed | listed.T
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hello world\n", "no edges"),
        ("0 1\n2\n", "line 2: the second id is missing"),
        ("0 1\n2 3 4\n", "line 2: there are 3 columns"),
        ("0 1 2\n2 3\n", "line 2: the weight is missing"),
        ("0,1\n#N/A,2\n", "line 2: .*'#N/A'"),
        ("#DIV/0!,1\n0,2\n", "line 1: .*'#DIV/0!'"),
        ("0 -1\n", "line 1: the second id is negative"),
        ("x 1\n2 3\n", "line 1: the first id should be an integer"),
        ("a,b\nAda,Bob\n", "line 2: .*'Ada'"),
        ("0,1\n1 000,2\n", "line 2: .*one number"),
        ("0;1;2,5\n", "line 1: .*decimal point"),
        ('0,1\n"2,3\n', "line 2: .*not closed"),
        ("0 1 2 3\n", "4 columns and no header"),
        ("src,dst,time\n0,1,2\n", "line 1: .*'time'.*columns="),
        ("# src dst time\n0 1 2\n", "line 1: .*'time'.*columns="),
        ("# Nodes: 3 Edges: 2\n0 1\n", "has 1 edges, but line 1 declares 2"),
        ("0 1\n0 1000000000\n1 1\n", "line 2: the id 1000000000 is too large"),
        ("4294967298 1\n", "line 1: the id 4294967298 is too large"),
        ("Ada,Bob\nBob,Cy\n0,1\n", "line 2: .*'Bob'.*number them from 0"),
        ("source,target\nZoë,Bob\n", "line 2: .*'Zoë'.*number them from 0"),
        ("0 1 \u22122\n", r"line 1: .*xe2"),
        ('"from" "to"\n"1" 0 1\n', "line 2: there are 3 columns"),
        ("5\n0 1\n", "line 1: expected an edge"),
        ("source,weight\n0,1\n", "no two columns of ids"),
        ("source,target,layer\n0,1,2\n", "column 2 .*name is not known.*columns="),
        ("source,target,λ,β\n0,1,2.5,3.5\n", "line 1: .*'β'"),
        ("source,target,β\n0,1,n/a\n1,2,2.5\n", "line 3: column 2 holds a number"),
        ("source,target,Zeit\n0,1,2.5\n", "'Zeit'"),
        ("source,target,weight,directed\n0,1,2,false\n", "which way each edge goes"),
        (
            "Source,Target,Type\n0,1,Directed\n1,2,Undirected\n",
            "line 3: the first edge is directed",
        ),
        ("# user item timestamp\n1 2 1082040961\n", "line 1: .*column of times"),
        ("% The third column is the year\n% v2\n1 2 1999\n", "line 1: .*column of times"),
        ("1 2 1082040961\n2 1 1082040999\n", "look like Unix times"),
        ("0\t1\t50 %\n", "line 1: '50 %' has a percent sign"),
        ("0 1 2\n1 2 50 %\n", "line 2: '50 %' has a percent sign"),
        ("0,1,50%\n", "'50%' has a percent sign"),
        ("0,1,%50\n", "'%50' has a percent sign"),
        ("0 1 1.#INF\n", "'1.#INF'"),
        ("1 200\t2\n", "line 1: '1 200' could be one number or two"),
        ("1 000 2\n", "line 1: '1 000' could be one number or two"),
        ("5;2\n1.000;2\n", "line 2: .*point between its thousands"),
        ("% asym weighted\n0\t1\t2\t99\n1\t2\t\t98\n", "line 3: a cell is empty"),
        ("# Undirected\n0 1 2\n1 0 3\n", r"line 1: .*\(0, 1\) and \(1, 0\)"),
        ("# Undirected\n# Directed\n0 1\n", "not clear whether the graph is undirected"),
        ("# Oriented from an undirected graph\n0 1\n", "not clear whether the graph is undirected"),
        ("# No weights; the last number is a timestamp\n1 2 7\n", "column of times"),
        ("0 1 {'weight': 2}\n", "write_weighted_edgelist"),
        ("0\t1\n1 000\t2\n", "line 2: .*Take the spaces out"),
        ("4 3\n0 1\n1 2\n2 3\n", "line 1: this looks like the sizes"),
        ("3 4 3\n1 1 2.5\n2 4 1\n3 3 1\n", "line 1: this looks like the sizes"),
        ("3 2\n2\n1 3\n2\n", "line 2: the second id is missing"),
        ("*Vertices 2\n\n*Edges\n1 2 1\n", "Pajek.*Save the edges as CSV"),
        ('<?xml version="1.0"?>\n<graphml/>\n', "XML"),
    ],
)
def test_names_the_line_and_the_cause(tmp_path, text, message):
    with pytest.raises(tulle.Error, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "entries"),
    [("1 2 1082040961\n2 1 1082040999\n", 2), ("4 3 3\n0 1 1\n1 2 1\n2 3 1\n", 4)],
)
def test_columns_settle_a_doubt(tmp_path, text, entries):
    assert read(tmp_path, text, columns=(0, 1, 2)).nnz == entries


@pytest.mark.parametrize(
    ("text", "edges", "vertices"),
    [
        ("4 4\n2 4\n1 3\n2 4\n1 3\n", {(0, 1): 1, (1, 2): 1, (2, 3): 1, (0, 3): 1}, 4),
        ("% A path\n5 2\n3\n\n% Its middle\n 4 1 \n3", {(0, 2): 1, (2, 3): 1}, 5),
        ("3 2 1\r\n2 7\r\n1 7 3 5\r\n2 5\r\n\r\n", {(0, 1): 7, (1, 2): 5}, 3),
        ("3 1 111 2\n9 8 8 2 7\n9 8 8 1 7\n9 8 8\n", {(0, 1): 7}, 3),
    ],
)
def test_reads_a_metis_graph(tmp_path, text, edges, vertices):
    expected = np.zeros((vertices, vertices))
    for (first, second), weight in edges.items():
        expected[first, second] = expected[second, first] = weight
    np.testing.assert_array_equal(read(tmp_path, text, "a.graph").toarray(), expected)
    (tmp_path / "a.METIS.gz").write_bytes(gzip.compress(text.encode()))
    np.testing.assert_array_equal(tulle.read(tmp_path / "a.METIS.gz").toarray(), expected)


def test_an_edge_list_may_have_the_suffix_of_metis(tmp_path):
    assert read(tmp_path, "1 0\n0 0\n", "a.graph").toarray().tolist() == [[1, 0], [1, 0]]
    assert read(tmp_path, "3 3\n0 1\n", "a.graph", columns=(0, 1)).nnz == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3 2\n2\n1 3\n", "lists 3 neighbours, but the 2 edges"),
        ("3 1\n2\n3\n", "vertices 1 and 2 do not list each other"),
        ("2 1\n1\n0\n", r"line 3: the neighbour is 0 \(valid: 1..2\)"),
        ("2 1\n2\n1\n1\n", "line 4: the file goes on"),
        ("2 1 2\n2\n1\n", "line 1: the format is 2"),
        ("2000000000 1\n2\n1\n", "too many"),
    ],
)
def test_names_what_is_wrong_with_a_metis_graph(tmp_path, text, message):
    with pytest.raises(tulle.Error, match=message):
        read(tmp_path, text, "a.graph")
