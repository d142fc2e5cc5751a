# Writes each survival data set of R's survival package with up to 3,000 rows to a CSV file, with
# the response in the columns start (optional), time and event, and no other outcome or identifier.
# Usage: Rscript survival_data.R OUTPUT_DIRECTORY
# Omitted: aliases (cancer, leukemia), tables without individual event times (cracks, turbine), and
# data without a survival outcome (logan, solder, tobin).
library(survival)
data(reliability)
output_directory <- commandArgs(trailingOnly = TRUE)[1]

write_data <- function(name, covariates, ...) {
  data <- get(name)
  response <- eval(substitute(data.frame(...)), data)
  response$event <- as.integer(response$event)
  covariates <- data[strsplit(covariates, " ")[[1]]]
  path <- file.path(output_directory, paste0(name, ".csv"))
  # As Surv() does, drop empty intervals. rhDNase has infections from before enrolment.
  is_valid <- if (is.null(response$start)) response$time >= 0 else response$time > response$start
  write.csv(cbind(response, covariates)[is_valid, ], path, row.names = FALSE)
}

liver <- "trt age sex ascites hepato spiders edema bili chol albumin alk.phos ast platelet protime"
granulomatous <- "treat sex age height weight inherit steroids propylac hos.cat"
gammopathy <- "age sex dxyr creat hgb mspike"
breast <- "age meno size grade nodes pgr er hormon"

write_data("aml", "x", time, event = status)
write_data("bladder", "rx number size enum", time = stop, event)
write_data("bladder1", "treatment number size", id, start, time = stop, event = status == 1)
write_data("bladder2", "rx number size", id, start, time = stop, event)
write_data("capacitor", "temperature voltage", time, event = status)
write_data("cgd", granulomatous, id, start = tstart, time = tstop, event = status)
write_data("cgd0", granulomatous, time = pmin(etime1, futime, na.rm = TRUE), event = !is.na(etime1))
write_data("colon", "rx sex age obstruct perfor adhere nodes differ extent surg node4 etype", time,
           event = status)
write_data("diabetic", "laser age eye trt risk", time, event = status)
write_data("gbsg", breast, time = rfstime, event = status)
write_data("genfan", "", time = hours, event = status)
write_data("heart", "age year surgery transplant", id, start, time = stop, event)
write_data("ifluid", "voltage", time, event = 1)
write_data("imotor", "temp", time, event = status)
write_data("jasa", "surgery age", time = futime, event = fustat)
write_data("jasa1", "transplant age year surgery", id, start, time = stop, event)
write_data("kidney", "age sex disease", time, event = status)
write_data("lung", "age sex ph.ecog ph.karno pat.karno meal.cal wt.loss", time, event = status == 2)
write_data("mgus", gammopathy, time = futime, event = death)
write_data("mgus1", gammopathy, id, start, time = stop, event = event == "death")
write_data("mgus2", gammopathy, time = futime, event = death)
write_data("myeloid", "trt sex", time = futime, event = death)
write_data("ovarian", "age resid.ds rx ecog.ps", time = futime, event = fustat)
write_data("pbc", paste(liver, "copper trig stage"), time, event = status == 2)
write_data("pbcseq", liver, id, start = day,
           time = ifelse(duplicated(id, fromLast = TRUE), c(day[-1], NA), futime),
           event = status == 2 & !duplicated(id, fromLast = TRUE))
write_data("rats", "rx sex", time, event = status)
write_data("rats2", "trt", id, start = time1, time = time2, event = status)
write_data("retinopathy", "laser eye age type trt risk", time = futime, event = status)
write_data("rhDNase", "trt fev", time = ifelse(is.na(ivstart), end.dt - entry.dt, ivstart),
           event = !is.na(ivstart))
write_data("rotterdam", paste(breast, "year chemo"), time = dtime, event = death)
write_data("stanford2", "age t5", time, event = status)
write_data("transplant", "age sex abo year", time = futime, event = event == "ltx")
write_data("udca", "trt stage bili riskscore", time = as.numeric(last.dt - entry.dt),
           event = !is.na(death.dt))
write_data("udca1", "trt stage bili riskscore", time = futime, event = status)
write_data("udca2", "trt stage bili riskscore endpoint", time = futime, event = status)
write_data("valveSeat", "", time, event = status)
write_data("veteran", "trt celltype karno diagtime age prior", time, event = status)
