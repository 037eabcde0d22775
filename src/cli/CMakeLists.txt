treadle_layer(cli USES diagnose report LINKS -l:libminizip.a -l:libz.a)
