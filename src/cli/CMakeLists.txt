treadle_layer(cli USES compiler LINKS -l:libminizip.a -l:libz.a)
